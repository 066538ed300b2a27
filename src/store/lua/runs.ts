/**
 * A run's life.
 *
 *   queued ──admit──▶ has a job ──take──▶ owned ──finish──▶ succeeded, failed, canceled ──reopen──▶ queued
 *                         ▲                 │
 *                         └──wake── parked ◀┘ park
 *
 * Only the owner commits. From admission to its end a run is in `due`, where the sweeper finds it.
 */
export const runs: string = /* lua */ `
local FINAL = { succeeded = true, failed = true, canceled = true }
local CHECK_MS = 2000

local function runOf(id)
  return id and record(P .. 'r:' .. id, 'control')
end

local function groupOf(key)
  return key and record(P .. 'g:' .. key, 'control')
end

local function batchOf(run)
  local group = groupOf(run.group)
  return group and group.rev and group or nil
end

local function agentQueue(run)
  return 'agent-' .. run.agent
end

local function pendingCall(run, index)
  local call = run and index and index < run.calls and record(P .. 'c:' .. run.id, tostring(index))
  return call and not call.done and call or nil
end

local function toolQueue(call)
  return 'tool-' .. call.tool
end

local function checkAt(run, time)
  R('ZADD', P .. 'due', 'LT', time, run.id)
end

local function setStatus(run, status)
  if run.status == status then return end
  if run.status then R('ZREM', P .. 'i:status:' .. run.status, run.id) end
  R('ZADD', P .. 'i:status:' .. status, run.seq, run.id)
  run.status = status
end

-- Watchers hear of the end, and viewers of every change. Each is a token with the time at which it lapses.
local function audience(run, role)
  local tokens = {}
  for token, lapses in pairs(run[role] or {}) do
    if lapses < now then run[role][token] = nil else tokens[#tokens + 1] = token end
  end
  return tokens
end

local function tell(run, role, kind, body)
  if not run[role] then return end
  for _, token in ipairs(audience(run, role)) do notify(token, run.id, kind, body) end
end

-- The run whose call this one answers, until it has.
local function callerOf(run)
  return run.call and runOf(run.parent)
end

-- A clock stands still for as long as anything holds it, and so do the clocks of the runs above it.
local function stopClock(run, hold)
  run.holds = run.holds or {}
  run.holds[hold or 'pause'] = true
  if run.stoppedAt then return end
  run.stoppedAt = now
  if callerOf(run) then stopClock(callerOf(run), run.id) end
end

-- With no hold named, lifts them all.
local function startClock(run, hold)
  if not run.stoppedAt then return end
  if hold then run.holds[hold] = nil end
  if hold and next(run.holds) then return end
  run.origin, run.changedAt, run.stoppedAt, run.holds = run.origin + now - run.stoppedAt, now, nil, nil
  if run.wakeAt then checkAt(run, run.wakeAt) end
  if callerOf(run) then startClock(callerOf(run), run.id) end
end

local function outcomesOf(run)
  local fields = {}
  for index = 1, run.calls do fields[index] = 'o' .. (index - 1) end
  if run.calls == 0 then return '[]' end
  local outcomes = R('HMGET', P .. 'c:' .. run.id, unpack(fields))
  for index = 1, run.calls do outcomes[index] = outcomes[index] or 'null' end
  return array(outcomes)
end

-- What an owner must know to decide again.
local function news(run, state, raw)
  raw = raw or {}
  if run.open == 0 then raw.outcomes = outcomesOf(run) end
  if run.viewers then raw.viewers = strings(audience(run, 'viewers')) end
  local origin = (run.origin or now) + now - (run.stoppedAt or now)
  local slow = run.open > 0 and run.open == run.slow or nil
  local budgeted = run.group and (groupOf(run.group) or {}).budget and true
  return object({ state = state, step = run.step, now = now, origin = origin, delegated = run.delegated, slow = slow,
    budgeted = budgeted, economy = run.economy }, raw)
end

local function enqueueRun(run, inFront)
  run.job, run.wakeAt = addJob(agentQueue(run), run, nil, inFront and IN_FRONT), nil
  checkAt(run, now + CHECK_MS)
end

-- Started runs go in front of new ones.
local function wake(run, state)
  if run.owner then
    local body = news(run, state or 'ready')
    notify(run.owner, run.id, 'wake', #body < MAX_NOTICE_BYTES and body or nil)
  elseif not run.job then
    enqueueRun(run, true)
  end
end

-- Takes a run from whoever has it. Its next owner ends it.
local function halt(run)
  if run.owner then notify(run.owner, run.id, 'lost') end
  if run.job then discardJob(agentQueue(run), run.job) end
  run.owner, run.job, run.stop, run.origin = nil, nil, run.stop or 'canceled', run.origin or now
end

local function start(run)
  run.origin, run.changedAt, run.startedAt = now, now, run.startedAt or now
  enqueueRun(run, false)
end

local function indexesOf(run)
  local names = { 'all', 'agent:' .. run.agent }
  for _, tag in ipairs(run.tags or {}) do names[#names + 1] = 'tag:' .. tag end
  if run.group then names[#names + 1] = 'group:' .. run.group end
  if run.parent then names[#names + 1] = 'parent:' .. run.parent end
  return names
end

local function createRun(fields, input, settings, context)
  local key = P .. 'r:' .. fields.id
  local run = create(key, 'control', fields)
  run.seq, run.createdAt = R('INCR', P .. 'seq'), now
  run.step, run.jobs, run.calls, run.open, run.exchange = 0, 0, 0, 0, 0
  R('RPUSH', P .. 'm:' .. run.id, input)
  if settings ~= '' then R('HSET', key, 'settings', settings) end
  if context ~= '' then R('HSET', key, 'context', context) end
  for _, name in ipairs(indexesOf(run)) do R('ZADD', P .. 'i:' .. name, run.seq, run.id) end
  setStatus(run, 'queued')
  return run
end

local function unpin(run)
  if run.snapshot and R('HINCRBY', P .. 'snapshotUses', run.snapshot, -1) <= 0 then
    R('HDEL', P .. 'snapshotUses', run.snapshot)
    R('HDEL', P .. 'snapshots', run.snapshot)
  end
  run.snapshot = nil
end

local SHED_ABOVE = 0.7

-- Retention by bytes. Before Redis is so full that it admits nothing, the runs that succeeded longest ago give up their
-- transcripts. Their results stay, and so do the transcripts that a retry would need. Gives how many were dropped.
local function shedTranscripts(most)
  for count = 0, most - 1 do
    local id = memoryShare() > SHED_ABOVE and R('ZRANGE', P .. 'sheddable', 0, 0)[1]
    if not id then return count end
    R('ZREM', P .. 'sheddable', id)
    -- Not UNLINK, which would free them only after the next look at the memory.
    R('DEL', P .. 'm:' .. id, P .. 'x:' .. id)
  end
  return most
end

local function forgetEnding(run)
  R('ZREM', P .. 'sheddable', run.id)
  if run.error then R('ZREM', P .. 'i:error:' .. run.error.code, run.id) end
  R('ZREM', P .. 'expiry', run.id)
  run.error, run.finishedAt = nil, nil
end

local function reopen(run, fromStart)
  local key = P .. 'r:' .. run.id
  if fromStart then
    R('LTRIM', P .. 'm:' .. run.id, 0, 0)
    R('HDEL', key, 'progress')
    drop(P .. 'x:' .. run.id)
  end
  -- With no reply stored, nothing ties the run to the agent that it began with.
  if R('LLEN', P .. 'm:' .. run.id) == 1 then unpin(run) end
  R('HDEL', key, 'result')
  forgetEnding(run)
  run.turnNumber = nil
  run.exchange, run.stop, run.origin, run.stoppedAt, run.crashes = run.exchange + 1, nil, nil, nil, nil
  setStatus(run, 'queued')
end

-- For a run that has finished or was never admitted.
local function deleteRun(run)
  for _, name in ipairs(indexesOf(run)) do R('ZREM', P .. 'i:' .. name, run.id) end
  R('ZREM', P .. 'i:status:' .. run.status, run.id)
  for job, queue in pairs(run.failedJobs or {}) do discardJob(queue, job) end
  for job in pairs(run.hooks or {}) do discardJob('finish-' .. run.agent, job) end
  R('ZREM', P .. 'due', run.id)
  forgetEnding(run)
  unpin(run)
  for _, kind in ipairs({ 'r:', 'm:', 'c:', 'x:', 'n:' }) do drop(P .. kind .. run.id) end
end
`;
