/** What a run's owner does: acquire, commit, park. Every step checks the owner's token. */
export const turns: string = /* lua */ `
-- A tool that kills its process takes the runs in that process with it, so a run is allowed more than a call.
local SUSPECT_RUN_CRASHES, FATAL_RUN_CRASHES = 5, 8

function acquire(run, args, job)
  if run.owner ~= args.token then
    excuseWait(run, args.token)
    if run.owner then
      notify(run.owner, run.id, 'lost')
      run.owner, run.crashes = nil, (run.crashes or 0) + 1
    end
    if (run.crashes or 0) >= FATAL_RUN_CRASHES then
      run.stop = run.stop or 'worker_crashed'
    elseif (run.crashes or 0) >= SUSPECT_RUN_CRASHES and not args.alone then
      return cjson.encode({ runId = run.id, job = job, suspect = true })
    end
    run.owner, run.changedAt, run.waiting, run.wakeAt = args.token, now, nil, nil
    setStatus(run, 'running')
    setIdle(run, false)
  end
  local stored = R('HMGET', P .. 'r:' .. run.id, 'progress', 'settings', 'context')
  return object({ runId = run.id, job = job, control = run }, {
    progress = stored[1], settings = stored[2], context = stored[3], outcomes = outcomesOf(run), news = news(run, 'ready'),
    entries = array(R('LRANGE', P .. 'm:' .. run.id, 0, -1)) })
end

function ops.acquire(args)
  local run = runOf(args.id)
  return run and run.job == args.job and holdsJob(args.queue, args.job, args.token) and acquire(run, args, args.job) or nil
end

-- Takes a run from whoever has it, to end it. Should the taker die, the sweeper hands the run to a coordinator.
function ops.seize(args)
  local run = runOf(args.id)
  if not run or FINAL[run.status] or args.beforeRound and (run.round or 0) >= args.beforeRound then return nil end
  if run.owner ~= args.token then
    halt(run)
    R('ZADD', P .. 'due', now + CHECK_MS, run.id)
  end
  return acquire(run, { token = args.token, alone = true })
end

local function lost(args)
  if args.job then endJob(args.queue, args.job, args.token) end
  return { state = 'lost' }
end

local function release(run)
  if run.job then endJob(agentQueue(run), run.job, run.owner) end
  run.owner, run.job, run.nextPermit = nil, nil, nil
end

local function closeTurn(run, wholeResults)
  local key = P .. 'c:' .. run.id
  for _, whole in ipairs(wholeResults) do R('HSET', P .. 'x:' .. run.id, whole.key, R('HGET', key, 'o' .. whole.index)) end
  drop(key)
  run.calls, run.open = 0, 0
  startClock(run)
end

-- A sub-agent's other failures are answers, as a ToolError is.
local SIGNS_OF_OUTAGE = { model_error = true, timeout = true, worker_crashed = true }
local SHED_ON_FINISH, hasShed = 32, false

-- Payloads: the result, and for a sub-agent what its parent is told.
local function finish(run, ending, payload)
  local result, parent = payload(), callerOf(run)
  startClock(run)
  local call = pendingCall(parent, run.call)
  if call and call.child == run.id then
    recordOutcome(parent, run.call, call, payload())
    if ending.error and SIGNS_OF_OUTAGE[ending.error.code] then
      noteCallFailure(parent, call, ending.error.message)
    elseif ending.status ~= 'canceled' then
      noteSuccess(parent, call.tool, call.startedAt)
    end
    wakeIfAnswered(parent)
  end
  run.call = nil
  releaseTicket(run)
  release(run)
  R('HSET', P .. 'r:' .. run.id, 'result', result)
  R('ZREM', P .. 'due', run.id)
  setStatus(run, ending.status)
  run.finishedAt, run.error = now, ending.error
  if run.error then R('ZADD', P .. 'i:error:' .. run.error.code, run.seq, run.id) end
  tell(run, 'watchers', 'end', #result < MAX_NOTICE_BYTES and object({ round = run.round or 0 }, { result = result }) or nil)
  run.watchers = nil
  -- Once a script, to keep up with a flood. The housekeeper does the rest.
  hasShed = hasShed or shedTranscripts(SHED_ON_FINISH)
  if not run.error then R('ZADD', P .. 'sheddable', now, run.id) end
  local group = groupOf(run.group)
  -- A batch's runs expire with it, once it has delivered them.
  if not batchOf(run) then
    R('ZADD', P .. 'expiry', now + ending.keepMs, run.id)
  elseif not run.parent then
    tally(group, run, 1)
  end
  if FINAL[run.status] and (ending.hook or (record(P .. 'agents', run.agent) or {}).hasHook) then addHook(run, result) end
  if group then
    R('SREM', P .. 's:' .. group.key, run.id)
    admit(group)
  end
  beginRound(run)
end

-- What a run spends counts at once for its batch, and for every run above it.
local function addSpending(run, spent)
  local batch, above = batchOf(run), callerOf(run)
  while above do
    above.delegated = above.delegated or {}
    addToAccount(above.delegated, spent)
    above = callerOf(above)
  end
  if batch then chargeBatch(batch, run.ticket and run.ticket.generation, spent) end
end

local function afterCommit(run)
  if not mayCall(run) then return news(run, run.ticket and 'held' or 'ready') end
  run.ticket.used = true
  return news(run, 'granted', { reply = run.replied and R('HGET', P .. 'r:' .. run.id, 'reply') })
end

-- One decision, with all that has changed since the last. Payloads: the snapshot if it is sent, the progress, the new
-- entries, and then those of the dispatched calls or of the finish.
function ops.commit(args, payload)
  local run = runOf(args.id)
  if not run then return lost(args) end
  if run.step == args.step + 1 and run.committer == args.token then
    if FINAL[run.status] then return news(run, 'ready') end
    if run.owner == args.token then return afterCommit(run) end
  end
  if run.owner ~= args.token or run.step ~= args.step then return lost(args) end

  local snapshot = args.sendsSnapshot and payload()
  if args.pin and not run.snapshot then
    if snapshot then R('HSET', P .. 'snapshots', args.pin, snapshot) end
    if R('HEXISTS', P .. 'snapshots', args.pin) == 0 then return { state = 'needsSnapshot' } end
    R('HINCRBY', P .. 'snapshotUses', args.pin, 1)
    run.snapshot = args.pin
  end
  run.step, run.committer, run.changedAt = run.step + 1, args.token, now
  R('HSET', P .. 'r:' .. run.id, 'progress', payload())
  for _ = 1, args.entries do R('RPUSH', P .. 'm:' .. run.id, payload()) end
  if args.wholeResults then closeTurn(run, args.wholeResults) end
  if args.report or args.calls then run.crashes = nil end
  run.turns, run.costUsd, run.secret = args.turns, args.costUsd, run.secret or args.secret

  run.span, run.trace = args.span, run.trace or args.span
  if args.spent then addSpending(run, args.spent) end
  -- A used ticket with no report was its last owner's.
  if args.report or run.ticket and run.ticket.used and not run.replied then releaseTicket(run, args.report) end

  if args.permit and not run.ticket then requestPermit(run, args.permit) end
  run.nextPermit = args.nextPermit
  if run.nextPermit then run.nextPermit.resultBytes = 0 end
  for _, call in ipairs(args.calls or {}) do dispatchCall(run, call, payload) end
  if args.finish then finish(run, args.finish, payload) end
  tell(run, 'viewers', 'changed')
  return afterCommit(run)
end

-- These go ahead when Redis is full: a cancel must always work, and only a run that has ended can give up its room.
function endsRun(op, args)
  return op == 'seize' or op == 'delete' or op == 'commit' and (args.finish or (runOf(args.id) or {}).stop)
end

-- Checking for news and letting go are one step, so no wake-up can fall between them.
function ops.park(args)
  local run = runOf(args.id)
  if not run or run.owner ~= args.token then return lost(args) end
  if args.deadline then excuseAtDeadline(run, args.deadline) end
  local isReady = mayCall(run) or run.calls > 0 and run.open == 0 or args.wakeAt and args.wakeAt <= now and not run.stoppedAt
    or args.waiting and args.waiting.code == 'rate_limit' and not run.ticket
  if not args.handBack and (isReady or args.keep) then return news(run, 'ready') end
  release(run)
  run.waiting, run.wakeAt = args.waiting, args.wakeAt
  setStatus(run, 'waiting')
  noteIdleness(run)
  if args.handBack then enqueueRun(run, true) elseif run.wakeAt then checkAt(run, run.wakeAt) end
  tell(run, 'viewers', 'changed')
  return { state = 'parked' }
end

function ops.snapshot(args)
  return R('HGET', P .. 'snapshots', args.hash) or nil
end
`;
