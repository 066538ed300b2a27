/** Going on from a stored turn, in the same run or a copy of it, and removing a run for good. */
export const conversations: string = /* lua */ `
-- Takes up the next message that was sent to a finished run. The result so far moves into the transcript with it.
function beginRound(run)
  if not FINAL[run.status] or run.sends == run.round then return end
  local key = P .. 'r:' .. run.id
  local entry = object({ kind = 'input' }, { messages = R('LPOP', P .. 'n:' .. run.id), previous = R('HGET', key, 'result') })
  run.round = (run.round or 0) + 1
  R('HSET', key, 'round:' .. run.round, R('RPUSH', P .. 'm:' .. run.id, entry) - 1)
  reopen(run)
  offer(run)
  tell(run, 'viewers', 'changed')
end

function ops.send(args, payload)
  local run = runOf(args.id)
  if not run then return nil end
  local key = P .. 'r:' .. run.id
  local earlier = record(key, 'sent:' .. args.sendId)
  if earlier then return { state = earlier.hash == args.hash and 'sent' or 'conflict', round = earlier.round } end
  if run.parent or batchOf(run) then return { state = 'dependent' } end
  if R('EXISTS', P .. 'm:' .. run.id) == 0 then return { state = 'dropped' } end
  if (run.sends or 0) - (run.round or 0) >= args.most then return { state = 'backlog' } end
  if isCrowded() then return { state = 'crowded' } end
  run.sends = (run.sends or 0) + 1
  create(key, 'sent:' .. args.sendId, { hash = args.hash, round = run.sends })
  R('RPUSH', P .. 'n:' .. run.id, payload())
  beginRound(run)
  return { state = 'sent', round = run.sends }
end

-- Payloads: the new run's progress, and the entry that it goes on with, or nothing.
function ops.fork(args, payload)
  local source, run = runOf(args.id), runOf(args.newId)
  if run then return { state = run.inputHash == args.hash and 'sent' or 'conflict' } end
  local entries = source and R('LRANGE', P .. 'm:' .. source.id, 0, args.entries - 1)
  if not source then return nil end
  if #entries < args.entries then return { state = 'dropped' } end
  if isCrowded() then return { state = 'crowded' } end
  local stored = R('HMGET', P .. 'r:' .. source.id, 'settings', 'context')
  local fields = { id = args.newId, agent = source.agent, inputHash = args.hash, tags = source.tags,
    group = source.cap and source.group, cap = source.cap, snapshot = args.entries > 1 and source.snapshot or nil }
  run = createRun(fields, entries[1], stored[1] or '', stored[2] or '')
  R('HSET', P .. 'r:' .. run.id, 'progress', payload())
  entries[#entries + 1] = payload()
  for index = 2, #entries do
    if entries[index] ~= '' then R('RPUSH', P .. 'm:' .. run.id, entries[index]) end
  end
  R('COPY', P .. 'x:' .. source.id, P .. 'x:' .. run.id)
  if run.snapshot then R('HINCRBY', P .. 'snapshotUses', run.snapshot, 1) end
  -- As for a run that is reopened, today's limits hold.
  run.exchange = 1
  offer(run)
  return { state = 'sent' }
end

local function leaveBatch(batch, run)
  R('LREM', P .. 'h:' .. batch.key, 0, run.id)
  if run.rev ~= batch.rev then return end
  R('LREM', P .. 'rows:' .. batch.key, 1, run.id)
  batch.total, batch.rowsHash = batch.total - 1, nil
  tally(batch, run, -1)
  local cause = run.error and batch.causes[run.error.code]
  if cause and cause.example == run.error.message then cause.example = '' end
end

-- A group's name may be a customer's, so it goes with the last run that needs it.
local function leaveGroup(run)
  local key = run.group
  R('LREM', P .. 'b:' .. key, 0, run.id)
  if batchOf(run) or R('EXISTS', P .. 'b:' .. key, P .. 's:' .. key) > 0 then return end
  R('SREM', P .. 'admitting', key)
  drop(P .. 'g:' .. key)
end

-- Its place in a Message Batch stays, without a name, until the reply comes.
local function leaveShipments(run)
  R('ZREM', P .. 'pool:' .. run.agent .. ':' .. run.group, run.id)
  for _, shipment in ipairs(R('ZRANGE', P .. 'shipments:' .. run.agent, 0, -1)) do
    local key = P .. 'shipment:' .. shipment
    local places = R('HGETALL', key)
    for index = 1, #places, 2 do
      if places[index + 1] == run.id then R('HSET', key, places[index], '') end
    end
  end
end

-- A run is busy until it has finished and its sub-agents' runs are gone.
function ops.delete(args)
  local run = runOf(args.id)
  if not run then return { state = 'absent' } end
  local children = R('ZRANGE', P .. 'i:parent:' .. run.id, 0, -1)
  if #children > 0 or not FINAL[run.status] then return object({ state = 'busy' }, { children = strings(children) }) end
  if run.group then leaveGroup(run) end
  if run.economy then leaveShipments(run) end
  if batchOf(run) then leaveBatch(batchOf(run), run) end
  tell(run, 'viewers', 'changed')
  deleteRun(run)
  return { state = 'deleted' }
end
`;
