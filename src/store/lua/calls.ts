/**
 * The one kind of waiting: a pending call has a gate, which says who may answer it, and perhaps a deadline. The first
 * outcome recorded wins. A token on a call means that its holder may have started the tool.
 *
 *   queue, coordinator   a worker, by running the tool          approval   a person, who may also send it to the queue
 *   outside              whoever holds its completion token     child      a sub-agent's run, by ending
 */
export const calls: string = /* lua */ `
local SUSPECT_CRASHES, FATAL_CRASHES = 2, 4
local MAX_POSTPONED_MS = 24 * 3600 * 1000
local REMEMBERED_JOBS = 100

function enqueueCall(run, index, call)
  call.job, call.notBefore = addJob(toolQueue(call), run, index), nil
end

local function revoke(run, index, call)
  if call.token then notify(call.token, index .. ' ' .. run.id, 'abort') end
  call.token, call.deadline = nil, nil
end

local SLOW_GATES = { approval = 1, outside = 1, child = 1 }

function setGate(run, index, call, gate, timeoutMs)
  if SLOW_GATES[gate] or SLOW_GATES[call.gate] then
    run.slow = (run.slow or 0) + (SLOW_GATES[gate] or 0) - (SLOW_GATES[call.gate] or 0)
  end
  if call.gate == 'approval' or gate == 'approval' then
    local member = index .. ' ' .. run.id
    for _, key in ipairs({ P .. 'approvals', batchOf(run) and P .. 'approvals:' .. run.group or nil }) do
      if gate == 'approval' then R('ZADD', key, now, member) else R('ZREM', key, member) end
    end
    if gate == 'approval' then stopClock(run, 'call ' .. index) else startClock(run, 'call ' .. index) end
  end
  call.gate, call.deadline = gate, timeoutMs and now + timeoutMs
  if timeoutMs then checkAt(run, call.deadline) end
  if gate == 'approval' then call.askedAt = now end
  if gate == 'queue' then enqueueCall(run, index, call) end
end

function recordOutcome(run, index, call, outcome)
  if SLOW_GATES[call.gate] then setGate(run, index, call, nil) end
  local times = { queuedAt = call.queuedAt, startedAt = call.startedAt, endedAt = now, approval = call.approval,
    child = call.child }
  R('HSET', P .. 'c:' .. run.id, 'o' .. index, object(times, { outcome = outcome }))
  call.done, run.open, run.changedAt = true, run.open - 1, now
  if run.nextPermit then run.nextPermit.resultBytes = run.nextPermit.resultBytes + #outcome end
  tell(run, 'viewers', 'changed')
end

-- Answers a call in its tool's place.
local function closeCall(run, index, call, outcome)
  revoke(run, index, call)
  if call.job then discardJob(toolQueue(call), call.job) end
  local child = runOf(call.child)
  if child and not FINAL[child.status] then
    halt(child)
    enqueueRun(child, true)
  end
  recordOutcome(run, index, call, outcome)
end

-- Nothing in the fleet is at work for the run, or for its sub-agents.
function waitsOnlyForOthers(run)
  for index = 0, run.calls - 1 do
    local call = pendingCall(run, index)
    local child = call and runOf(call.child)
    if call and call.gate ~= 'approval' and call.gate ~= 'outside' and not (child and waitsOnlyForOthers(child)) then
      return false
    end
  end
  return run.open > 0
end

-- The place in a group belongs to the run at the top, which is parked when its last working call ends.
function noteIdleness(run)
  while callerOf(run) do run = callerOf(run) end
  if run.group and not run.owner and not run.job then setIdle(run, waitsOnlyForOthers(run)) end
end

-- An owner also hears when only slow calls are left, so that it parks the run.
function wakeIfAnswered(run)
  noteIdleness(run)
  if run.open > 0 then return run.owner and run.open == run.slow and wake(run) end
  startClock(run)
  wake(run, grantAhead(run) and 'granted' or 'ready')
end

local FAULT_REASONS = { crashed = 'It crashed every worker that ran it.', postponed = 'It has thrown RetryLater for a day.',
  interrupted = 'Its worker stopped.' }

-- One worker's death interrupts many calls of a sound tool. They can be part of an outage, but are no evidence of one.
function noteCallFailure(run, call, reason)
  noteFailure(run, { name = call.tool, tool = call.tool, startedAt = call.startedAt or call.queuedAt, reason = reason,
    number = reason ~= FAULT_REASONS.interrupted and call.number or nil })
end

function failCall(run, index, call, fault)
  excuseWait(run)
  closeCall(run, index, call, cjson.encode({ error = fault }))
  if FAULT_REASONS[fault] then noteCallFailure(run, call, FAULT_REASONS[fault]) end
  wakeIfAnswered(run)
end

-- A sub-agent's run needs no admission, since its parent holds a place. It shares the parent's batch, budget and line.
local function startChild(run, index, call, id, input, settings)
  local fields = { id = id, agent = call.tool, parent = run.id, call = index, depth = (run.depth or 0) + 1,
    group = run.group, economy = run.economy, trace = run.span }
  call.child, call.startedAt, call.number = id, now, nextCallNumber(run, call.tool)
  start(createRun(fields, input, settings, R('HGET', P .. 'r:' .. run.id, 'context') or ''))
end

-- Payloads: the tool_use, or with no gate the outcome; then for a child its input and its settings.
function dispatchCall(run, given, payload)
  local index, first = given.index, payload()
  if index >= run.calls then
    local call = { id = given.id, tool = given.tool, safe = given.safe, tries = 0, queuedAt = now }
    create(P .. 'c:' .. run.id, tostring(index), call)
    run.calls, run.open = index + 1, run.open + 1
    if given.gate then R('HSET', P .. 'c:' .. run.id, 'u' .. index, first) end
    setGate(run, index, call, given.gate, given.timeoutMs)
    if given.child then startChild(run, index, call, given.child, payload(), payload()) end
  end
  local call = not given.gate and pendingCall(run, index)
  if call then closeCall(run, index, call, first) end
end

function rateWait(limit)
  local key = limit and P .. 'starts:' .. limit.key
  if not key or R('LLEN', key) < limit.max then return 0 end
  return R('LINDEX', key, -1) + limit.perMs - now
end

local function countStart(limit)
  if not limit then return end
  local key = P .. 'starts:' .. limit.key
  R('LPUSH', key, now)
  R('LTRIM', key, 0, limit.max - 1)
  R('PEXPIRE', key, math.ceil(limit.perMs) + 1000)
end

-- Gives the work, or nothing when the call is not to be run now. The same token gets the same answer.
function claimCall(run, index, call, args, job)
  local work = { runId = run.id, seq = run.seq, createdAt = run.createdAt, index = index, job = job, tries = call.tries }
  if call.token ~= args.token then
    excuseWait(run, args.token)
    -- When a deploy has changed the flag, the stricter one holds.
    call.safe = call.safe and args.tool.safe
    if call.token then
      revoke(run, index, call)
      call.crashes = (call.crashes or 0) + 1
      if not call.safe then return failCall(run, index, call, 'interrupted') end
      if call.crashes >= FATAL_CRASHES then return failCall(run, index, call, 'crashed') end
    end
    local batch = job and batchOf(run)
    if batch and batch.paused then
      call.job = nil
      return stopClock(run)
    end
    if (call.crashes or 0) >= SUSPECT_CRASHES and not args.alone then
      work.suspect = true
      return cjson.encode(work)
    end
    call.token, call.startedAt, call.unservedAt = args.token, call.startedAt or now, nil
    call.number = call.number or nextCallNumber(run, call.tool)
    -- With no other worker to find the job stalled, this is what ends the wait.
    if not call.safe then call.deadline = now + args.tool.deadlineMs end
    countStart(args.tool.limit)
  end
  work.safe, work.secret, work.approved = call.safe, run.secret, call.approval and true
  work.trace, work.queuedMs = run.span, now - call.queuedAt
  return object(work, { call = R('HGET', P .. 'c:' .. run.id, 'u' .. index), context = R('HGET', P .. 'r:' .. run.id, 'context') })
end

-- For a call that its run's owner runs, or whose job the token already holds.
function ops.claim(args)
  local run = runOf(args.id)
  local call = pendingCall(run, args.index)
  local entitled = call and (call.token == args.token
    or args.job and call.job == args.job and holdsJob(args.queue, args.job, args.token)
    or args.owner and run.owner == args.owner and call.gate == 'coordinator')
  return entitled and claimCall(run, args.index, call, args, args.job) or nil
end

local function postpone(run, index, call, again)
  call.token, call.deadline, call.job = nil, nil, nil
  local didNothing = again.pauseMs or again.gate == 'approval'
  if didNothing and call.tries == 0 and not call.crashes and not call.handedBack then call.startedAt = nil end
  if not again.pauseMs then run.changedAt = now end
  if again.gate then
    setGate(run, index, call, again.gate, again.timeoutMs)
    tell(run, 'viewers', 'changed')
    return wakeIfAnswered(run)
  elseif again.pauseMs then
    call.postponedAt = call.postponedAt or now
    if now - call.postponedAt > MAX_POSTPONED_MS then return failCall(run, index, call, 'postponed') end
    local pause = P .. 'pause:' .. toolQueue(call)
    if R('PTTL', pause) < again.pauseMs then R('SET', pause, again.reason, 'PX', again.pauseMs) end
  elseif again.afterMs then
    call.tries, call.notBefore = call.tries + 1, now + again.afterMs
    return checkAt(run, call.notBefore)
  else
    call.handedBack = true
  end
  if call.gate == 'queue' then enqueueCall(run, index, call) end
end

-- Records how an attempt ended, if its token still counts, and ends the job if one is named.
function ops.endAttempt(args, payload)
  local run = runOf(args.id)
  local call = pendingCall(run, args.index)
  if call and call.token == args.token then
    if args.again then
      postpone(run, args.index, call, args.again)
    else
      recordOutcome(run, args.index, call, payload())
      if args.reached then noteSuccess(run, call.tool, call.startedAt) end
      local reason = args.outage or FAULT_REASONS[args.failure]
      if reason then noteCallFailure(run, call, reason) end
      wakeIfAnswered(run)
    end
  end
  if not args.job then return nil end
  local failure = run and args.failure
  if failure then
    run.failedJobs, run.failures = run.failedJobs or {}, (run.failures or 0) + 1
    if run.failures <= REMEMBERED_JOBS then run.failedJobs[args.job] = args.queue else failure = nil end
  end
  endJob(args.queue, args.job, args.token, failure)
end

function ops.progress(args, payload)
  local run = runOf(args.id)
  if pendingCall(run, args.index) then tell(run, 'viewers', 'event', payload()) end
end
`;
