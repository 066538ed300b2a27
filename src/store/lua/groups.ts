/** Admission. A batch is a group with a list of rows, totals and a budget. */
export const groups: string = /* lua */ `
local ADMIT_AT_ONCE = 1000

local crowded
-- The last fifth of Redis's memory is kept for the runs that have started. Where INFO is not allowed, none is.
function isCrowded()
  if crowded == nil then crowded = memoryShare() > 0.8 end
  return crowded
end

function admit(group)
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
function setIdle(run, isIdle)
  local group = not run.parent and groupOf(run.group)
  if not group or (run.idle or false) == isIdle then return end
  run.idle, group.idle = isIdle or nil, (group.idle or 0) + (isIdle and 1 or -1)
  if isIdle then admit(group) end
end

function offer(run, cap)
  if not run.group then return start(run) end
  local group = record(P .. 'g:' .. run.group, 'control', { key = run.group, cap = run.cap })
  group.cap = cap or group.cap
  R('RPUSH', P .. 'b:' .. group.key, run.id)
  R('SADD', P .. 'admitting', group.key)
  admit(group)
end

function pauseBatch(batch, code, message)
  batch.paused = batch.paused or { code = code, message = message }
end

function noteIfComplete(batch)
  local complete = not batch.storing and batch.succeeded + batch.failed + batch.canceled >= batch.total
  batch.finishedAt = complete and (batch.finishedAt or now) or nil
  if complete then batch.paused = nil end
end

-- What a row made of an outage is no answer. It goes to the back of the queue, and on from its last turn. Its history
-- only grows and no call is repeated for it: the model is told, and decides what is safe to call again.
local function askAgain(batch, run)
  local tools = {}
  for tool in pairs(run.failedTools) do tools[#tools + 1] = tool end
  table.sort(tools)
  if #tools > 0 then
    local text = 'Calls to ' .. table.concat(tools, ', ') .. ' failed, or gave wrong answers, during an outage. They should '
      .. 'work now. Make them again, after checking on anything that may have taken effect. Then give your whole answer, '
      .. 'as if for the first time.'
    R('RPUSH', P .. 'm:' .. run.id, cjson.encode({ kind = 'input', messages = { { role = 'user', content = text } } }))
  end
  local outage = run.outage
  local health = outage.name and batch.health[outage.name]
  -- It failed after the resume, so it is held until some call succeeds.
  local isHeld = health and health.down and outage.startedAt > health.since
  if isHeld then batch.stillDown = 'Since the resume all calls to ' .. outage.name .. ' failed. The latest: ' .. outage.reason end
  reopen(run)
  run.outage, run.failedTools = nil, nil
  R('RPUSH', P .. (isHeld and 'h:' or 'b:') .. batch.key, run.id)
end

function releaseHeldRows(batch)
  while R('LMOVE', P .. 'h:' .. batch.key, P .. 'b:' .. batch.key, 'LEFT', 'RIGHT') do end
  batch.stillDown = nil
  R('SADD', P .. 'admitting', batch.key)
  admit(batch)
end

-- No call is left that could show the outage to be over.
function pauseIfOnlyHeld(group)
  if not group.stillDown or group.finishedAt or R('EXISTS', P .. 'b:' .. group.key) == 1 then return end
  if R('SCARD', P .. 's:' .. group.key) <= (group.idle or 0) then pauseBatch(group, 'outage', group.stillDown) end
end

function tally(batch, run, change)
  if run.rev ~= batch.rev then return end
  -- A row that only the model failed, and that has since been retried, has a sound answer.
  if run.status == 'succeeded' and run.failedTools and not next(run.failedTools) then run.outage, run.failedTools = nil, nil end
  if change > 0 and run.outage and run.status ~= 'canceled' then return askAgain(batch, run) end
  -- Its failed call may yet turn out to be the start of an outage, and asking again needs the transcript.
  if run.failedTools then R('ZREM', P .. 'sheddable', run.id) end
  batch[run.status] = batch[run.status] + change
  if run.error then
    local cause = batch.causes[run.error.code] or { count = 0, example = run.error.message }
    cause.count = cause.count + change
    batch.causes[run.error.code] = cause.count > 0 and cause or nil
  end
  noteIfComplete(batch)
end
`;
