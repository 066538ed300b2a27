/**
 * Time that is not held against a run. A row's time limit is for its own work, so it is given back the time in which
 * nobody worked for it: in a queue, with a holder that has died, or while the whole fleet stood still.
 */
export const clock: string = /* lua */ `
local SHORTEST_EXCUSED_MS = 1000

-- A killed process's lock outlives it by seconds, and its subscription does not. That is evidence only where the asker's
-- own can be seen: behind a proxy none can.
local function isAtWork(queue, job, holder, asker)
  return holdsJob(queue, job, holder) and (not asker or isListening(holder) or not isListening(asker))
end

local function lastWorkedFor(run, asker)
  local isOwned = run.owner and run.job and isAtWork(agentQueue(run), run.job, run.owner, asker)
  if isOwned and run.open == 0 then return now end
  local latest = run.changedAt
  for index = 0, run.calls - 1 do
    local call = pendingCall(run, index)
    if call and call.child then latest = math.max(latest, lastWorkedFor(runOf(call.child), asker)) end
    local isRunning = call and call.token
      and (call.job and isAtWork(toolQueue(call), call.job, call.token, asker) or not call.job and isOwned)
    if isRunning or call and call.gate == 'outside' then return now end
  end
  return latest
end

-- For whoever takes up a row or one of its calls.
function excuseWait(run, asker)
  if not run.origin or now - (run.changedAt or now) < SHORTEST_EXCUSED_MS or not batchOf(run) then return end
  local caller = callerOf(run)
  if caller then excuseWait(caller, asker) end
  local since = lastWorkedFor(run, asker)
  if since < now then run.origin, run.changedAt = run.origin + math.max(0, (run.stoppedAt or now) - since), now end
end

-- Every worker sweeps several times a second, so a pause in the sweeps means that none of them could write.
local OUTAGE_MS, WAKING_MS, MAX_SPARED = 1000, 60000, 3

function pulse()
  local sweeps = record(P .. 'pulse', 'sweeps', { at = now })
  local gapMs = now - sweeps.at
  if gapMs <= OUTAGE_MS then return sweeps end
  sweeps.at, sweeps.outageEndedAt = now, now
  -- A fleet that has just woken is slow, and its short gaps must not hide the long one.
  local last = sweeps.standstill
  if not last or gapMs > last.ms or now - last.endedAt > WAKING_MS then sweeps.standstill = { ms = gapMs, endedAt = now } end
  return sweeps
end

-- Time that ran out in an outage says nothing of a run's or a call's holder, so it is given more. Only a few times,
-- because a fleet that is always too busy to sweep must still get over a death.
function spare(held, withinMs)
  if now - (pulse().outageEndedAt or 0) >= withinMs or (held.spared or 0) >= MAX_SPARED then return false end
  held.spared = (held.spared or 0) + 1
  return true
end

-- For an owner that is about to end a row at its deadline.
function excuseAtDeadline(run, deadline)
  local gap = pulse().standstill
  if gap and deadline <= gap.endedAt and deadline >= gap.endedAt - gap.ms then
    run.origin, run.changedAt = run.origin + gap.ms, now
  end
  excuseWait(run, run.owner)
end
`;
