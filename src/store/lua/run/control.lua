-- Canceling, retrying and deleting a run. A cancel or a delete is recorded first, so that upkeep can finish it.
local endings = require('lib/endings')
local groups = require('lib/groups')
local records = require('lib/records')
local runs = require('lib/runs')
local ops = {}

local CHILDREN_AT_ONCE = 100

-- Stops a run and the messages that wait for it, up to the exchange `before` if that is named.
-- Args: id, code, before, displaced, and `step` to stop it only as it was seen.
-- Reply: whether there was anything to stop.
function ops.stop(args)
  local run = records.run(args.id)
  if not run or run.finishedAt or run.exchange >= (args.before or math.huge) then return false end
  if args.step and args.step ~= run.step then return false end
  if args.code == 'canceled' then run.cancelBefore = math.max(run.cancelBefore or 0, args.before or run.sends + 1) end
  run.displaced = args.displaced
  runs.stop(run, args.code, runs.CHECK_MS)
  return true
end

-- Args: id, maxCostUsd, and `step` to retry it only as it was seen. Reply: { state, status, parent }, or null.
function ops.retry(args)
  local run = records.run(args.id)
  local batch = run and records.batch(run)
  if not run or run.deleting or batch and batch.deleting then return nil end
  local hasFailed = run.finishedAt and run.status ~= 'succeeded' and run.step == (args.step or run.step)
  if not hasFailed or run.parent then
    return { state = 'refused', status = run.status, parent = hasFailed and run.parent or nil }
  end
  if run.archived then return { state = 'archived' } end
  if batch and batch.deliveredAt then exec('ZREM', keys.intents(), batch.key) end
  if batch then batch.deliveredAt = nil end
  endings.reopen(run)
  run.maxCostUsd = args.maxCostUsd or run.maxCostUsd
  groups.offer(run)
  return { state = 'reopened' }
end

-- With `ifExpired`, it does nothing to a run that has been opened again, or whose `onFinish` is not done.
-- Args: id, ifExpired. Reply: { state, children, batch }. It is `busy` until the run has ended and its sub-agents' are
-- gone, and `restoring` while its batch is, whose pages would be written again without the rows that have yet to come.
function ops.delete(args)
  local run, intent = records.run(args.id), 'run:' .. args.id
  if not run then return { state = 'absent', removed = exec('ZREM', keys.intents(), intent) } end
  local isRestoring = (records.batch(run) or {}).storing == schema.RESTORING
  if args.ifExpired and not run.deleting then
    local isHeld = run.hooks or isRestoring
    local isDue = (tonumber(exec('ZSCORE', keys.intents(), intent)) or math.huge) <= now
    if isDue and isHeld then exec('ZADD', keys.intents(), now + runs.CHECK_MS, intent) end
    if not isDue or isHeld then return { state = 'kept' } end
  end
  if isRestoring then return { state = 'restoring', batch = run.group } end
  local children = exec('ZRANGE', keys.index('parent:' .. run.id), 0, CHILDREN_AT_ONCE - 1)
  if not children[1] and not run.admitted then return endings.remove(run) or { state = 'deleted' } end
  run.deleting = true
  runs.stop(run, 'canceled', runs.CHECK_MS)
  exec('ZADD', keys.intents(), now + runs.CHECK_MS, intent)
  return { state = 'busy', children = children[1] and children }
end

-- Args: id, job.
function ops.endHook(args)
  local run = records.run(args.id)
  if run and run.hooks and run.hooks[args.job] then endings.endHook(run, args.job) end
end

return ops
