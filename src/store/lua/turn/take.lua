-- How a worker gets work: it takes jobs, and with each acquires a run or claims a call. The same token gets the same
-- answer again. Work that has crashed its workers is given as `{ suspect }`, until it is asked for `alone`.
local bullmq = require('lib/bullmq')
local calls = require('lib/calls')
local keyed = require('lib/keyed')
local notices = require('lib/notices')
local records = require('lib/records')
local resources = require('lib/resources')
local runs = require('lib/runs')
local waits = require('lib/waits')
local ops = {}

local SUSPECT_CRASHES, FATAL_CRASHES = 2, 4
-- A tool that kills its process takes the runs in that process with it, so a run is allowed more than a call.
local SUSPECT_RUN_CRASHES, FATAL_RUN_CRASHES = 5, 8
local MAX_TAKEN_BYTES = 2000000
local takenBytes = 0

local function acquire(run, args)
  local head = { runId = run.id, job = run.job }
  if run.owner ~= args.token then
    if run.owner then notices.send(run.owner, run.id, 'lost') end
    run.owner, run.crashes = nil, run.owner and (run.crashes or 0) + 1 or run.crashes
    if (run.crashes or 0) >= FATAL_RUN_CRASHES then return runs.stop(run, 'worker_crashed', 0) end
    head.suspect = (run.crashes or 0) >= SUSPECT_RUN_CRASHES and not args.alone or nil
    if head.suspect then return { cjson.encode(head) } end
    waits.tick(run)
    run.owner = args.token
    runs.setStatus(run, 'running')
  end
  local work = runs.load(run, head)
  takenBytes = takenBytes + #(work[3][3] or '') + (work[4] and run.bytes or 0)
  return work
end

local function countStart(limit)
  exec('LPUSH', keys.starts(limit.key), now)
  exec('LTRIM', keys.starts(limit.key), 0, limit.max - 1)
  exec('PEXPIRE', keys.starts(limit.key), math.ceil(limit.perMs) + 1000)
end

local function claim(run, index, call, args)
  if call.token ~= args.token then
    if run.stop then return nil end
    if call.token then
      calls.revoke(run, index, call)
      call.crashes = (call.crashes or 0) + 1
      call.idempotent = call.idempotent and args.tool.idempotent
      if not call.idempotent then return calls.fail(run, index, call, 'interrupted') end
      if call.crashes >= FATAL_CRASHES then return calls.fail(run, index, call, 'crashed') end
    end
    -- A deploy has made the tool change something, so the call must wait for its reply. Upkeep queues it again.
    if run.early and not args.tool.readOnly then
      call.job = nil
      return runs.checkAt(run, now + runs.CHECK_MS)
    end
    if call.job and calls.waitsForResume(run, call) then return nil end
    if (call.crashes or 0) >= SUSPECT_CRASHES and not args.alone then
      return { cjson.encode({ runId = run.id, job = call.job, index = index, suspect = true }) }
    end
    if call.perKey and not keyed.start(call, args.tool.deadlineMs) then return nil end
    calls.start(call, args.token, args.tool)
    if args.tool.limit then countStart(args.tool.limit) end
  end
  local batch = records.batch(run)
  local head = {
    runId = run.id,
    job = call.job,
    index = index,
    seq = run.seq,
    createdAt = run.createdAt,
    secret = run.secret,
    trace = run.span,
    timed = run.timed,
    tries = call.tries,
    idempotent = call.idempotent,
    approved = call.approval and true,
    resource = call.resource,
    group = run.group,
    tenant = run.tenant,
    queuedMs = now - call.queuedAt,
    batch = batch and { key = batch.key, resumes = batch.resumes },
  }
  local use, context =
    records.texts(keys.calls(run.id), { 'use:' .. index })[1], exec('HGET', keys.run(run.id), 'context')
  takenBytes = takenBytes + #use + #(context or '')
  return { cjson.encode(head), use, context }
end

-- A call runs only on a worker whose config gives its run's agent the tool. Another passes it on, without its job.
local function workFor(args, job, data, passed)
  local run = records.run(data.runId)
  if args.resource then return run and resources.grant(run, args.resource, job, args.token) end
  if not args.tool then return run and run.job == job and acquire(run, args) end
  local call = type(data.call) == 'number' and records.call(run, data.call)
  if not call or call.job ~= job then return nil end
  local holder = call.resource and run.resources[call.resource].token or ''
  local hasStalled = call.token and call.token ~= args.token
  if call.resource and (hasStalled or notices.inboxOf(holder) ~= notices.inboxOf(args.token)) then
    call.job, call.offered = nil, nil
    return hasStalled and resources.release(run, call.resource, 'died')
  end
  if args.tool.agents[run.agent] or call.token and not call.idempotent then return claim(run, data.call, call, args) end
  call.job, passed[#passed + 1] = nil, { id = run.id, index = data.call, agent = run.agent }
  runs.checkAt(run, now + runs.CHECK_MS)
end

local function timeToWait(limit)
  local oldest = limit and exec('LINDEX', keys.starts(limit.key), limit.max - 1)
  return oldest and math.max(0, oldest + limit.perMs - now) or 0
end

-- Args: queue, token, count, lockMs, joinedAt, and `resource`, or `tool` and the calls that were `passed` to it.
-- Reply: { more, waitMs, passed }, and the work.
function ops.take(args)
  local head, reply, jobs, passed = { more = true, waitMs = 0 }, { '' }, {}, {}
  local function begin(job, data)
    local work = guard(data.runId, workFor, args, job, data, passed)
    if not work then return bullmq.finish(args.queue, job, args.token) end
    reply[#reply + 1], jobs[#jobs + 1] = work, job
  end

  bullmq.configure(args.queue, args.joinedAt, args.tool and args.tool.concurrency)
  for _, given in ipairs(args.passed) do
    local run = records.run(given.id)
    local call = records.call(run, given.index)
    local isFree = call and call.gate == 'queue' and not call.job and not call.notBefore
    if isFree then calls.enqueue(run, given.index, call, { attempts = 1, lifo = true }) end
  end

  -- A worker has one take under way for a queue. If its reply was lost, it gets the same jobs again.
  local took = keys.took(notices.inboxOf(args.token) .. ':' .. args.queue)
  local token, ids = string.match(exec('GET', took) or '', '^(%S+) (.*)')
  for job in string.gmatch(token == args.token and ids or '', '%S+') do
    if bullmq.holds(args.queue, job, token) then begin(job, bullmq.dataOf(args.queue, job)) end
  end

  local takeJob = bullmq.taker(args.queue, args.token, args.lockMs)
  local pausedMs = args.tool and exec('PTTL', keys.pause(args.queue)) or 0
  for _ = 1, token == args.token and 0 or args.count do
    head.waitMs = math.max(pausedMs, timeToWait(args.tool and args.tool.limit))
    if head.waitMs > 0 or takenBytes > MAX_TAKEN_BYTES then break end
    local job, data = takeJob()
    head.more = job ~= nil
    if not job then break end
    begin(job, data)
  end
  if #jobs > 0 then exec('SET', took, args.token .. ' ' .. table.concat(jobs, ' '), 'PX', args.lockMs) end
  head.passed = passed[1] and passed
  reply[1] = cjson.encode(head)
  return reply
end

-- Args: id, token, queue, job, alone. Reply: the run whose job the token holds, or null.
function ops.acquire(args)
  local run = records.run(args.id)
  return run and run.job == args.job and bullmq.holds(args.queue, args.job, args.token) and acquire(run, args) or nil
end

-- Args: id, index, token, tool, alone, and `queue` and `job`, or `owner` and `callId`. Reply: the call, or null.
function ops.claim(args)
  local run = records.run(args.id)
  local call = records.call(run, args.index, args.callId)
  if not call then return nil end
  local holdsJob = args.job and call.job == args.job and bullmq.holds(args.queue, args.job, args.token)
  local ownsRun = args.owner and run.owner == args.owner and call.gate == 'coordinator'
  return (call.token == args.token or holdsJob or ownsRun) and claim(run, args.index, call, args) or nil
end

return ops
