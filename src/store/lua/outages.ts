/**
 * A batch's watch on each tool and model that has failed for it.
 *
 *   up ──nearly all recent calls fail: the batch pauses──▶ down ──a later call succeeds──▶ up
 *
 * A failure is part of an outage if it comes while that is down, or if its call began before `since`, the last change
 * of state or resume. Any other is a suspect, until it has left the window and a call that began after it has succeeded.
 * `uses` is the window: when each call failed, or false.
 */
export const outages: string = /* lua */ `
local HEALTH_WINDOW, HEALTH_FAILURES = 30, 27

local function suspectsKey(batch, name)
  return P .. 'f:' .. name .. ' ' .. batch.key
end

-- Gives the times of the failures that are now in the window.
local function addUse(health, failedAt)
  local uses, failures = health.uses, {}
  uses[#uses + 1] = failedAt
  if #uses > HEALTH_WINDOW then table.remove(uses, 1) end
  for _, time in ipairs(uses) do failures[#failures + 1] = time or nil end
  return failures
end

local function noteOutage(batch, run)
  if not run or not run.failedTools then return end
  local hasEnded = FINAL[run.status]
  if hasEnded then tally(batch, run, -1) end
  run.outage = true
  if hasEnded then tally(batch, run, 1) end
end

local function noteSuccess(run, name, startedAt)
  local batch = batchOf(run)
  local health = batch and batch.health[name]
  if not health or startedAt <= health.since then return end
  if health.down then
    batch.health[name] = { uses = {}, since = now }
    return
  end
  local suspects = suspectsKey(batch, name)
  R('ZREMRANGEBYSCORE', suspects, '-inf', '(' .. math.min(startedAt, addUse(health, false)[1] or now))
  if health.since == 0 and R('EXISTS', suspects) == 0 then batch.health[name] = nil end
end

-- "tool" is absent for a model. A row knows a failure under one of its sub-agents by that sub-agent's name.
local function noteFailure(run, name, startedAt, reason, tool)
  local batch = batchOf(run)
  if not batch then return end
  while callerOf(run) do tool, run = run.agent, callerOf(run) end
  run.failedTools = run.failedTools or {}
  if tool then run.failedTools[tool] = true end

  batch.health[name] = batch.health[name] or { uses = {}, since = 0 }
  local health, suspects = batch.health[name], suspectsKey(batch, name)
  if startedAt <= health.since then return noteOutage(batch, run) end
  if health.down then noteOutage(batch, run) else R('ZADD', suspects, now, run.id) end
  local failures = #addUse(health, now)
  -- A row that has been round the whole queue, with no success for any other, shows that a resume came too early.
  if failures < HEALTH_FAILURES and not (health.down and (run.askedAgainAt or 0) > health.since) then return end

  pauseBatch(batch, 'outage', failures .. ' of the last ' .. #health.uses .. ' calls to ' .. name .. ' failed. The latest: ' .. reason)
  for _, id in ipairs(R('ZRANGE', suspects, 0, -1)) do noteOutage(batch, runOf(id)) end
  drop(suspects)
  batch.health[name] = { uses = {}, since = now, down = true }
end
`;
