/**
 * A batch's watch on its tools and models.
 *
 *   up ──nearly all of many successive calls fail: the batch pauses──▶ down ──a later call succeeds──▶ up
 *
 * Calls are numbered as they start. In the order of their ends, failures that are quicker or slower than successes would
 * bunch up. A failure is part of an outage if it comes while that is down, or if its call began before `since`, the last
 * change of state or resume. Others are remembered, in case an outage turns out to reach back to them.
 */
export const outages: string = /* lua */ `
local SUCCESSIVE_CALLS, OUTAGE_FAILURES, REMEMBERED_FAILURES = 30, 27, 5000

function failuresKey(batch, name)
  return P .. 'f:' .. name .. ' ' .. batch.key
end

function nextCallNumber(run, name)
  return batchOf(run) and R('HINCRBY', P .. 'g:' .. run.group, 'calls:' .. name, 1)
end

local function failuresBetween(key, from, to)
  local failures = {}
  for index, member in ipairs(R('ZRANGEBYSCORE', key, from, to)) do
    local number, startedAt, failedAt, seq = string.match(member, '(%d+) (%d+) (%d+) (%d+)')
    failures[index] = { number = tonumber(number), startedAt = tonumber(startedAt), failedAt = tonumber(failedAt), seq = seq }
  end
  return failures
end

-- If the call is among enough failures, gives the number of the first of them, and how many calls they span.
local function findOutage(key, number)
  local near = failuresBetween(key, math.max(1, number - SUCCESSIVE_CALLS + 1), number + SUCCESSIVE_CALLS - 1)
  for index = OUTAGE_FAILURES, #near do
    local first = near[index - OUTAGE_FAILURES + 1].number
    local span = near[index].number - first + 1
    if span <= SUCCESSIVE_CALLS then return first, span end
  end
end

local function distrust(batch, run, outage)
  if not run or not run.failedTools then return end
  local hasEnded = FINAL[run.status]
  if hasEnded then tally(batch, run, -1) end
  run.outage = outage
  if hasEnded then tally(batch, run, 1) end
end

-- An outage reaches back while its failures follow each other closely, or no later call has succeeded. It takes in all
-- that have come since.
local function distrustSince(batch, key, first, workedAt)
  local failures, beganAt = failuresBetween(key, '-inf', '+inf'), now
  for index = #failures, 1, -1 do
    local failure = failures[index]
    local isFar = first - failure.number > SUCCESSIVE_CALLS - OUTAGE_FAILURES + 1
    if failure.number == 0 or isFar and failure.startedAt <= workedAt then break end
    first, beganAt = math.min(first, failure.number), math.min(beganAt, failure.startedAt)
  end
  for _, failure in ipairs(failures) do
    if failure.failedAt >= beganAt then distrust(batch, runOf(R('ZRANGEBYSCORE', P .. 'i:all', failure.seq, failure.seq)[1]), {}) end
  end
end

function noteSuccess(run, name, startedAt)
  local batch = batchOf(run)
  local health = batch and batch.health[name]
  if health then health.workedAt = math.max(health.workedAt or 0, startedAt) end
  if not health or not health.down or startedAt <= health.since then return end
  batch.health[name] = { since = now }
  releaseHeldRows(batch)
end

-- A failure has a name, a startedAt and a reason, a tool unless it is a model's, and a number if it is evidence of an
-- outage. A row knows a failure under one of its sub-agents by that sub-agent's name.
function noteFailure(run, failure)
  local batch, name, tool = batchOf(run), failure.name, failure.tool
  if not batch then return end
  while callerOf(run) do tool, run = run.agent, callerOf(run) end
  run.failedTools = run.failedTools or {}
  if tool then run.failedTools[tool] = true end

  batch.health[name] = batch.health[name] or { since = 0 }
  local health, key, number = batch.health[name], failuresKey(batch, name), failure.number or 0
  if health.down or failure.startedAt <= health.since then distrust(batch, run, failure) end
  if failure.startedAt <= health.since then return end
  R('ZADD', key, number, string.format('%d %d %d %d', number, failure.startedAt, now, run.seq))
  R('ZREMRANGEBYRANK', key, 0, -REMEMBERED_FAILURES - 1)
  local first, span = findOutage(key, number)
  if not first then return end

  local counts = OUTAGE_FAILURES .. ' of ' .. span .. ' successive calls to ' .. name .. ' failed'
  pauseBatch(batch, 'outage', counts .. '. The latest: ' .. failure.reason)
  batch.health[name] = { since = now, down = true }
  distrustSince(batch, key, first, health.workedAt or 0)
  drop(key)
end
`;
