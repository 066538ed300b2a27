-- What a run's owner does. Each step checks the owner's token, and is answered with an update or `{ state = 'lost' }`.
local budget = require('lib/budget')
local bullmq = require('lib/bullmq')
local calls = require('lib/calls')
local endings = require('lib/endings')
local notices = require('lib/notices')
local permits = require('lib/permits')
local records = require('lib/records')
local runs = require('lib/runs')
local tenants = require('lib/tenants')
local waits = require('lib/waits')
local ops = {}

local function refuse(state, args)
  if args.job then bullmq.finish(args.queue, args.job, args.token) end
  return { cjson.encode({ state = state }) }
end

local function letGo(run)
  if run.job then bullmq.finish('agent-' .. run.agent, run.job, run.owner) end
  run.owner, run.job, run.nextPermit = nil, nil, nil
end

-- False if Redis does not have the snapshot, and was not sent it.
local function pin(run, hash, snapshot)
  if snapshot then exec('HSET', keys.snapshots(), hash, snapshot) end
  if exec('HEXISTS', keys.snapshots(), hash) == 0 then return false end
  local definitions = run.definitions or {}
  if not definitions[1] or definitions[#definitions].hash ~= hash then
    definitions[#definitions + 1] = { entry = run.entries - 1, hash = hash }
    exec('HINCRBY', keys.snapshotUses(), hash, 1)
  end
  run.definitions, run.pinned = definitions, true
  return true
end

-- The transcript now has the outcomes, so only those that it has cut are kept.
local function closeTurn(run, closing)
  for _, cut in ipairs(closing.keep) do
    exec('HSET', keys.outcomes(run.id), cut.id, records.texts(keys.calls(run.id), { 'outcome:' .. cut.index })[1])
  end
  runs.dropOutcomes(run, closing.drop)
  records.drop(keys.calls(run.id))
  run.calls, run.open, run.outcomeBytes = 0, 0, nil
  for _, slot in pairs(run.resources or {}) do
    slot.loss, slot.told, slot.from = not slot.told and slot.loss or nil, nil, nil
  end
end

-- Their reply has come to nothing.
local function dropEarlyCalls(run)
  local ids = {}
  for index = 0, run.calls - 1 do
    local call = records.call(run, index)
    if call then calls.close(run, index, call, '{"outcome":null}') end
    ids[index + 1] = records.get(keys.calls(run.id), 'control:' .. index).id
  end
  closeTurn(run, { keep = {}, drop = ids })
end

-- What a run spends counts at once for its batch and for every run above it. A Message Batch's was charged on delivery.
local function addSpending(run, spent)
  local batch, permit, parent = records.batch(run), run.permit or {}, records.parent(run)
  if batch and not permit.answered then budget.charge(batch, permit.generation, spent) end
  if run.group and not permit.answered then tenants.charge(tenants.keyOf(run), spent, true) end
  while parent do
    local call = records.call(parent, run.call)
    if call and call.child == run.id then call.spent = budget.add(call.spent or {}, spent) end
    parent.delegated, run, parent = budget.add(parent.delegated or {}, spent), parent, records.parent(parent)
  end
end

-- Payloads: the call, or with no gate its outcome; then for a sub-agent its input and its settings. A sub-agent needs
-- no admission, since its parent has a place.
local function dispatch(run, given, payload)
  local index, first = given.index, payload()
  if index >= run.calls then
    local call = { id = given.id, tool = given.tool, idempotent = given.idempotent, tries = 0, queuedAt = now }
    records.touch(records.put(keys.calls(run.id), 'control:' .. index, call), run)
    run.calls, run.open = index + 1, run.open + 1
    if given.gate then records.put(keys.calls(run.id), 'use:' .. index, first) end
    if given.share and run.group then
      local scope = ((records.batch(run) or {}).generation or '') .. ' ' .. run.group
      call.share = { key = given.share.key .. scope, forMs = given.share.forMs, index = index }
    end
    if given.resource then calls.setResource(run, call, given.resource) end
    call.perKey = given.perKey
    if call.perKey then call.perKey.member = index .. ' ' .. run.id end
    calls.setGate(run, index, call, given.gate, given.timeoutMs)
    if given.claim then calls.start(call, given.claim.token, given.claim) end
    if given.child then
      local child = { id = given.child, agent = call.tool, parent = run.id, call = index, depth = (run.depth or 0) + 1 }
      child.group, child.economy, child.trace, child.timed = run.group, run.economy, run.span, run.timed
      call.child, call.startedAt = child.id, now
      runs.start(runs.create(child, payload(), payload(), exec('HGET', keys.run(run.id), 'context') or ''))
    end
  end
  local call = not given.gate and records.call(run, index)
  if call then calls.close(run, index, call, first) end
end

-- Payloads: the result, and for a sub-agent what its parent is told.
local function finish(run, ending, payload)
  local result, parent = payload(), records.run(run.parent)
  local call = records.call(parent, run.call)
  if call and call.child == run.id then
    calls.record(parent, run.call, call, payload())
    calls.wakeIfAnswered(parent)
  end
  permits.release(run)
  letGo(run)
  endings.finish(run, ending, result)
end

local function takeSteering(run)
  for _ = 1, run.steers do
    runs.takeMessage(run, keys.steers(run.id), '"steered":true')
  end
  run.steers = nil
  permits.release(run)
  letGo(run)
  runs.wake(run)
end

local function updateAfterCommit(run)
  waits.settle()
  waits.tick(run)
  if not permits.mayCall(run) then return runs.update(run, 'ready') end
  run.permit.used = true
  if run.early then return runs.update(run, 'ready') end
  return runs.update(run, run.permit.answered and 'delivered' or 'granted')
end

-- One decision, with all that has changed since the last. A stopped run has no owner, and the first to commit wins.
-- Args: a `Commit`. Payloads: the snapshot if it is sent, the progress, the new entries, and then those of `calls`
-- or `finish`.
function ops.commit(args, payload)
  local run = records.run(args.id)
  if not run then return refuse('lost', args) end
  local mayCommit = run.owner == args.token or run.stop
  local isRepeat = run.step == args.step + 1 and run.committer == args.token
  if isRepeat and (mayCommit or run.finishedAt) then return updateAfterCommit(run) end
  if not mayCommit or run.step ~= args.step then return refuse('lost', args) end
  local snapshot = args.sendsSnapshot and payload()
  if args.pin and not pin(run, args.pin, snapshot) then return refuse('needsSnapshot', {}) end

  waits.tick(run)
  if args.finish or args.turns > (run.turns or 0) then run.waited = nil end
  run.step, run.committer, run.secret = run.step + 1, args.token, run.secret or args.secret
  run.turns, run.costUsd, run.span, run.trace = args.turns, args.costUsd, args.span, run.trace or args.span
  run.timeoutMs, run.timed = args.timeoutMs, run.timed or args.timeoutMs and records.batch(run) and true
  exec('HSET', keys.run(run.id), 'progress', payload())
  for _ = 1, args.entries do
    runs.append(run, payload())
  end
  if args.closing then closeTurn(run, args.closing) end
  if run.early and not args.early then dropEarlyCalls(run) end
  run.early = args.early == 'start' or nil
  if args.report or args.calls and not run.early then run.crashes = nil end
  if args.spent then addSpending(run, args.spent) end
  -- A permit that was used and has no report was its last owner's.
  local permit = run.permit
  if args.report or permit and permit.used and not permit.answered and not run.early then
    permits.release(run, args.report)
  end
  if args.permit and not run.permit then permits.request(run, args.permit) end
  run.nextPermit = args.nextPermit
  for _, given in ipairs(args.calls or {}) do
    dispatch(run, given, payload)
  end
  if args.steer then takeSteering(run) end
  if args.finish and not run.steers then finish(run, args.finish, payload) end
  notices.tell(run, 'viewers', 'changed')
  return updateAfterCommit(run)
end

-- Checking for an update and letting go are one step, so no wake-up can fall between them.
-- Args: id, token, queue, job, and what it waits for: `forPermit`, a `delay`, or else its calls. With `keep` it only
-- asks for an update, and with `handBack` it goes back on its queue.
function ops.park(args)
  local run = records.run(args.id)
  if not run or run.owner ~= args.token then return refuse('lost', args) end
  waits.tick(run)
  local isReady = permits.mayCall(run) or args.forPermit and not run.permit or run.calls > 0 and run.open == 0
  local isLate = run.spentMs >= (run.timeoutMs or math.huge) or args.delay and args.delay.endsAt <= now
  if not args.handBack and (isReady or isLate or args.keep) then return runs.update(run, 'ready') end
  letGo(run)
  run.delay = args.delay
  runs.setStatus(run, 'waiting')
  if args.delay then runs.checkAt(run, args.delay.endsAt) end
  if args.handBack then runs.enqueue(run) end
  waits.watchClock(run)
  notices.tell(run, 'viewers', 'changed')
  return refuse('parked', {})
end

return ops
