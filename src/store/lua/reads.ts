/** What clients see. */
export const reads: string = /* lua */ `
local function queueFacts(queue)
  local held = R('HEXISTS', queuePrefix(queue) .. 'meta', 'paused') == 1 and 'Resume it in the dashboard.'
  return { served = isListed('served', queue), paused = held or R('GET', P .. 'pause:' .. queue) or nil }
end

-- A run's control, with all that could be holding it back.
local function summary(run, raw)
  local facts = { control = run, now = now }
  if not FINAL[run.status] then
    local calls = {}
    for index = 0, run.calls - 1 do
      local call = pendingCall(run, index)
      if call then
        local pending = { index = index, control = call, queue = call.gate == 'queue' and queueFacts(toolQueue(call)) or nil }
        calls[#calls + 1] = object(pending, { child = call.child and summary(runOf(call.child), {}) })
      end
    end
    local group = groupOf(run.group)
    facts.coordinated, raw.pending = isListed('served', agentQueue(run)), array(calls)
    if group then facts.group = { paused = group.paused } end
    if run.ticket and not run.ticket.grantedAt then
      facts.blockedUntil = (record(P .. 'governors', run.ticket.model) or {}).blockedUntil
      facts.overBudget = group and not hasRoom(group, run.ticket.worstUsd)
    end
  end
  return object(facts, raw)
end

-- Entries are given from an index on, when one is named.
function ops.read(args)
  local run = runOf(args.id)
  if not run then return nil end
  local stored = R('HMGET', P .. 'r:' .. run.id, 'progress', 'result', 'context')
  return summary(run, { children = args.children and strings(R('ZRANGE', P .. 'i:parent:' .. run.id, 0, -1)), progress = stored[1], result = stored[2], context = stored[3], outcomes = outcomesOf(run),
    entries = args.from and array(R('LRANGE', P .. 'm:' .. run.id, args.from, -1)) or '[]' })
end

function ops.wholeResult(args)
  return R('HGET', P .. 'x:' .. args.id, args.key) or nil
end

-- Asks for notices about a run, and gives the result of a round, by default the latest, if it has one already.
-- A life of 0 withdraws the request.
function ops.watch(args)
  local run = runOf(args.id)
  if not run then return nil end
  local tokens = run[args.role] or {}
  if args.lifeMs == 0 then
    tokens[args.token] = nil
    run[args.role] = next(tokens) and tokens or nil
    if run.owner then notify(run.owner, run.id, 'left', args.token) end
    return nil
  end
  local key, round = P .. 'r:' .. run.id, args.round or run.sends or 0
  local starts = R('HMGET', key, 'round:' .. round, 'round:' .. round + 1)
  local facts = { round = round, start = round == 0 and 0 or tonumber(starts[1]), next = tonumber(starts[2]) }
  if starts[2] and args.role == 'watchers' then return object(facts, { following = R('LINDEX', P .. 'm:' .. run.id, starts[2]) or 'null' }) end
  -- A viewer is noted all the same, because a message may reopen the run before it reads.
  if FINAL[run.status] and args.role == 'watchers' then return object(facts, { result = R('HGET', key, 'result') }) end
  writeEvenIfFull()
  run[args.role], tokens[args.token] = tokens, math.max(tokens[args.token] or 0, now + args.lifeMs)
  if args.role == 'viewers' and run.owner then notify(run.owner, run.id, 'viewed', args.token) end
  return facts
end

local LOOKED_AT_ONCE = 2000

-- Walks the smallest of the indexes, newest first, and keeps the runs that are in all the others.
function ops.list(args)
  local keys, batch = {}, nil
  for index, name in ipairs(args.indexes) do
    keys[index] = { P .. 'i:' .. name, R('ZCARD', P .. 'i:' .. name) }
    batch = batch or batchOf({ group = string.match(name, '^group:(.*)') })
  end
  table.sort(keys, function(a, b) return a[2] < b[2] end)
  local count = #keys == 1 and args.limit or LOOKED_AT_ONCE
  local ids = R('ZREVRANGEBYSCORE', keys[1][1], args.before and '(' .. args.before or '+inf', '-inf', 'LIMIT', 0, count)
  local found, last = {}, nil
  for _, id in ipairs(ids) do
    local matches = true
    for index = 2, #keys do matches = matches and R('ZSCORE', keys[index][1], id) end
    -- A batch keeps the runs of rows that it no longer lists, in case they come back.
    if matches and batch then matches = runOf(id).rev == batch.rev end
    if matches then found[#found + 1] = summary(runOf(id), {}) end
    last = id
    if #found == args.limit then break end
  end
  local more = #found == args.limit or #ids == count
  return object({ more = more, before = last and runOf(last).seq }, { runs = array(found) })
end

local SAMPLED_RUNS = 12

function ops.readBatch(args)
  local batch = groupOf(args.key)
  if not batch or batch.expiring then return nil end
  local started, sample = P .. 's:' .. args.key, {}
  for index, id in ipairs(R('SRANDMEMBER', started, SAMPLED_RUNS)) do sample[index] = summary(runOf(id), {}) end
  local facts = { control = batch, now = now, started = R('SCARD', started), crowded = not batch.finishedAt and isCrowded(),
    approvals = R('ZCARD', P .. 'approvals:' .. args.key) }
  return object(facts, { sample = array(sample), columns = args.columns and R('HGET', P .. 'g:' .. args.key, 'columns') })
end

function ops.listBatches(args)
  return strings(R('ZREVRANGE', P .. 'batches', 0, args.limit - 1))
end

local MAX_PAGE_BYTES = 4000000

function ops.readRows(args)
  local batch, rows, bytes = groupOf(args.key), {}, 0
  if not batch or batch.rev ~= args.rev then return nil end
  for _, id in ipairs(R('LRANGE', P .. 'rows:' .. args.key, args.from, args.from + 499)) do
    local stored = R('HMGET', P .. 'r:' .. id, 'control', 'result', 'context')
    rows[#rows + 1] = object({ runId = id }, { control = stored[1], result = stored[2], context = args.context and stored[3] })
    bytes = bytes + #rows[#rows]
    if bytes > MAX_PAGE_BYTES then break end
  end
  return array(rows)
end

function ops.fleet()
  return object({ now = now }, { workers = array(R('HVALS', P .. 'workers')), agents = array(R('HVALS', P .. 'agents')) })
end
`;
