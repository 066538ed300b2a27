-- A run's life, but for its end.
--
--   queued --admit--> has a job --take--> owned --finish--> succeeded, failed, canceled --reopen--> queued
--                        ^                  |
--                        +--wake-- parked <-+ park
local bullmq = require('lib/bullmq')
local groups = require('lib/groups')
local notices = require('lib/notices')
local records = require('lib/records')
local tenants = require('lib/tenants')
local waits = require('lib/waits')
local runs = { CHECK_MS = 2000 }

local FEW_RUNS = 50
local isBulk = {}

function runs.checkAt(run, time)
  exec('ZADD', keys.checks(), 'LT', time, run.id)
end

-- Moves a run from the index of one value to that of another. Either may be nil.
function runs.reindex(run, name, from, to)
  if from == to then return end
  if from then exec('ZREM', keys.index(name .. ':' .. from), run.id) end
  if to then exec('ZADD', keys.index(name .. ':' .. to), run.seq, run.id) end
end

-- Only a parked run is indexed by its reason, because an owned one changes it several times a turn.
function runs.setStatus(run, status)
  runs.reindex(run, 'status', run.status, status)
  runs.reindex(run, 'waiting', run.status == 'waiting' and run.waiting, status == 'waiting' and run.waiting)
  run.status = status
end

function runs.fixedIndexes(run)
  local names = { 'agent:' .. run.agent }
  for _, tag in ipairs(run.tags or {}) do
    names[#names + 1] = 'tag:' .. tag
  end
  names[#names + 1] = run.group and 'group:' .. run.group
  names[#names + 1] = run.tenant and 'group:' .. run.tenant
  names[#names + 1] = (run.parent or run.judged) and 'parent:' .. (run.parent or run.judged)
  return names
end

-- For a run that is new to Redis.
function runs.index(run)
  if run.group then
    run.tenant = (records.batch(run) or run).tenant
    local tenant = tenants.keyOf(run)
    if tenant then exec('ZADD', keys.tenants(), 0, tenant) end
  end
  for _, name in ipairs(runs.fixedIndexes(run)) do
    exec('ZADD', keys.index(name), run.seq, run.id)
  end
end

function runs.append(run, entry)
  run.entries, run.bytes = exec('RPUSH', keys.transcript(run.id), entry), run.bytes + #entry
end

-- Those of the calls that are named, or else all.
function runs.dropOutcomes(run, callIds)
  for _, callId in ipairs(callIds or exec('HKEYS', keys.outcomes(run.id))) do
    exec('DEL', keys.largeOutcome(callId .. ' ' .. run.id))
    exec('HDEL', keys.outcomes(run.id), callId)
  end
end

-- Moves the first message of one of a run's lists to its transcript, and applies its options. `field` is one more for
-- its entry, as JSON.
function runs.takeMessage(run, list, field)
  local message = exec('LPOP', list, 2)
  local options = cjson.decode(message[1])
  run.maxCostUsd = options.maxCostUsd or run.maxCostUsd
  if options.context then exec('HSET', keys.run(run.id), 'context', options.context) end
  local fields = options.fields and options.fields .. ',' .. field or field
  runs.append(run, '{"kind":"input","messages":' .. message[2] .. ',' .. fields .. '}')
end

-- `run` has the fields that its submitter sets. An empty payload is not stored.
function runs.create(run, input, settings, context)
  records.touch(records.put(keys.run(run.id), 'control', run), run)
  run.seq, run.createdAt, run.changedAt, run.countedAt, run.waits = exec('INCR', keys.seq()), now, now, now, {}
  run.step, run.bytes, run.reopenings, run.sends, run.exchange = 0, 0, 0, 0, 0
  run.jobs, run.calls, run.open, run.spentMs = 0, 0, 0, 0
  runs.append(run, input)
  if settings ~= '' then exec('HSET', keys.run(run.id), 'settings', settings) end
  if context ~= '' then exec('HSET', keys.run(run.id), 'context', context) end
  runs.index(run)
  runs.setStatus(run, 'queued')
  return run
end

-- Gives the job's id. The jobs of a group with many runs under way are bulk.
function runs.addJob(run, queue, index, options)
  local name = run.group or ''
  if run.group and isBulk[name] == nil then
    local unfinished = exec('SCARD', keys.started(name)) + exec('ZCARD', keys.backlog(name))
    isBulk[name] = unfinished > FEW_RUNS and groups.capOf(records.group(name)) > FEW_RUNS
  end
  run.jobs = run.jobs + 1
  local id = string.format('%s%d-%d', isBulk[name] and 'b' or 'j', run.seq, run.jobs)
  bullmq.add(queue, id, { runId = run.id, call = index }, options)
  return id
end

-- A run that has begun goes in front of new ones.
function runs.enqueue(run)
  local options = run.status ~= 'queued' and { attempts = 1, lifo = true } or nil
  run.job, run.delay = runs.addJob(run, 'agent-' .. run.agent, nil, options), nil
  runs.checkAt(run, now + runs.CHECK_MS)
end

function runs.start(run)
  run.admitted, run.startedAt = true, run.startedAt or now
  runs.enqueue(run)
end

-- What an owner must know to decide again, and then the open turn's outcomes, once they are all there.
function runs.update(run, state, withPending)
  local batch, payer = records.batch(run), records.group(run.tenant or run.group)
  local update = {
    state = state,
    step = run.step,
    now = now,
    spentMs = run.spentMs,
    waiting = run.waiting,
    waited = run.waited,
    delegated = run.delegated,
    economy = run.economy,
    viewers = run.viewers,
    steers = run.steers,
    budgeted = (batch and batch.budget or payer and payer.budget) and true,
    resumes = batch and batch.resumes,
    outageEndedAt = batch and batch.outageEndedAt,
  }
  if run.calls == 0 or run.open > 0 and not withPending then return { cjson.encode(update) } end
  local fields = {}
  for index = 1, run.calls do
    fields[index] = 'outcome:' .. index - 1
  end
  local reply = records.texts(keys.calls(run.id), fields)
  table.insert(reply, 1, cjson.encode(update))
  return reply
end

-- All that a run is rebuilt from. A long transcript is left for the caller to read outside the script.
function runs.load(run, head)
  head.control = run
  local stored = exec('HMGET', keys.run(run.id), 'progress', 'settings', 'context')
  local entries = run.bytes <= notices.MAX_BYTES and exec('LRANGE', keys.transcript(run.id), 0, -1)
  return { cjson.encode(head), runs.update(run, 'ready', true), stored, entries }
end

function runs.wake(run, state)
  if run.owner then
    waits.tick(run)
    notices.send(run.owner, run.id, 'wake', runs.update(run, state or 'ready'))
  elseif not run.job and not run.stop then
    runs.enqueue(run)
  end
end

-- Takes a run from whoever has it, for anyone to end. Upkeep does so after `patienceMs`, unless another has by then.
function runs.stop(run, code, patienceMs)
  if run.stop or run.finishedAt then return end
  if run.owner then notices.send(run.owner, run.id, 'lost') end
  bullmq.discard('agent-' .. run.agent, run.job)
  if run.group and not run.admitted then exec('SADD', keys.started(run.group), run.id) end
  run.stop, run.admitted, run.step = code, true, run.step + 1
  run.owner, run.job, run.committer, run.delay, run.nextPermit = nil, nil, nil, nil, nil
  runs.checkAt(run, now + patienceMs)
end

return runs
