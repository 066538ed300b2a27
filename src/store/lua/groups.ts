/** Admission. A batch is a group with a list of rows, totals and a budget. */
export const groups: string = /* lua */ `
local ADMIT_AT_ONCE = 1000
local HEALTH_WINDOW, HEALTH_FAILURES = 30, 27

local function groupOf(key)
  return key and record(P .. 'g:' .. key, 'control')
end

local function batchOf(run)
  local group = groupOf(run.group)
  return group and group.rev and group or nil
end

local crowded
-- The last fifth of Redis's memory is kept for the runs that have started. Where INFO is not allowed, none is.
local function isCrowded()
  if crowded == nil then crowded = memoryShare() > 0.8 end
  return crowded
end

local function admit(group)
  local backlog, started = P .. 'b:' .. group.key, P .. 's:' .. group.key
  if group.paused or group.storing then return end
  for _ = 1, math.min(ADMIT_AT_ONCE, group.cap - R('SCARD', started) + (group.idle or 0)) do
    if R('EXISTS', backlog) == 0 or isCrowded() then return end
    local run = runOf(R('LPOP', backlog))
    if run and run.status == 'queued' and not run.origin then
      R('SADD', started, run.id)
      start(run)
    end
  end
end

-- A run that waits for a person or an outside system leaves its place to the next.
local function setIdle(run, isIdle)
  local group = not run.parent and groupOf(run.group)
  if not group or (run.idle or false) == isIdle then return end
  run.idle, group.idle = isIdle or nil, (group.idle or 0) + (isIdle and 1 or -1)
  if isIdle then admit(group) end
end

local function offer(run, cap)
  if not run.group then return start(run) end
  local group = record(P .. 'g:' .. run.group, 'control', { key = run.group, cap = run.cap })
  group.cap = cap or group.cap
  R('RPUSH', P .. 'b:' .. group.key, run.id)
  R('SADD', P .. 'admitting', group.key)
  admit(group)
end

local function pauseBatch(batch, code, message)
  batch.paused = batch.paused or { code = code, message = message }
end

local function noteIfComplete(batch)
  local complete = not batch.storing and batch.succeeded + batch.failed + batch.canceled >= batch.total
  batch.finishedAt = complete and (batch.finishedAt or now) or nil
  if complete then batch.paused = nil end
end

local THE_MODEL = 'the model'

-- What a row made of an outage is no answer. It goes to the back of the queue, and on from its last turn. Its history
-- only grows and no call is repeated for it: the model is told, and decides what is safe to call again.
local function askAgain(batch, run)
  if run.outage ~= THE_MODEL then
    local text = 'The tool ' .. run.outage .. ' had an outage, and should work now. Use it again for what failed, after '
      .. 'checking on anything that may have taken effect. Then give your whole answer, as if for the first time.'
    R('RPUSH', P .. 'm:' .. run.id, cjson.encode({ kind = 'input', messages = { { role = 'user', content = text } } }))
  end
  reopen(run)
  run.outage, run.metFailure = nil, nil
  R('RPUSH', P .. 'b:' .. batch.key, run.id)
end

local function tally(batch, run, change)
  if run.rev ~= batch.rev then return end
  if change > 0 and run.outage and run.status ~= 'canceled' then return askAgain(batch, run) end
  -- Its failed call may yet turn out to be the start of an outage, and asking again needs the transcript.
  if run.metFailure then R('ZREM', P .. 'sheddable', run.id) end
  batch[run.status] = batch[run.status] + change
  if run.error then
    local cause = batch.causes[run.error.code] or { count = 0, example = run.error.message }
    cause.count = cause.count + change
    batch.causes[run.error.code] = cause.count > 0 and cause or nil
  end
  noteIfComplete(batch)
end

local function noteOutage(batch, run, name)
  -- With no origin it is in the backlog, to be asked again already.
  if not run or not run.origin then return end
  local hasEnded = FINAL[run.status]
  if hasEnded then tally(batch, run, -1) end
  if name ~= THE_MODEL or not run.outage then run.outage = name end
  if hasEnded then tally(batch, run, 1) end
end

-- Pauses a batch when nearly all of its recent uses of one tool, or of the model, have failed. A use is the id of the run
-- that it failed for, or false. What is down stays so until the batch is resumed, for the calls that were under way.
local function noteHealth(run, name, failure)
  local batch = batchOf(run)
  if not batch or not (failure or batch.health[name]) then return end
  while callerOf(run) do run = callerOf(run) end
  local health, failed = batch.health[name] or { uses = {} }, {}
  local uses = health.uses
  if failure then run.metFailure = true end
  uses[#uses + 1] = failure and run.id or false
  if #uses > HEALTH_WINDOW then table.remove(uses, 1) end
  for _, id in ipairs(uses) do failed[#failed + 1] = id or nil end
  batch.health[name] = (health.down or #failed > 0) and health or nil
  if not failure or not health.down and #failed < HEALTH_FAILURES then return end
  local counts = #failed .. ' of the last ' .. #uses .. ' calls to ' .. name .. ' failed'
  pauseBatch(batch, 'outage', counts .. '. The latest: ' .. failure)
  for _, id in ipairs(health.down and { run.id } or failed) do noteOutage(batch, runOf(id), name) end
  health.down = true
end
`;
