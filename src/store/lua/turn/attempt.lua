-- What the holder of a call reports.
local bullmq = require('lib/bullmq')
local calls = require('lib/calls')
local notices = require('lib/notices')
local records = require('lib/records')
local runs = require('lib/runs')
local sharing = require('lib/sharing')
local ops = {}

local MAX_POSTPONED_MS = 24 * 3600 * 1000
local REMEMBERED_JOBS = 100

local function postpone(run, index, call, again)
  call.token, call.deadline, call.job = nil, nil, nil
  local didNothing = again.pauseMs or again.gate and again.gate ~= 'outside'
  if didNothing and call.tries == 0 and not call.crashes and not call.handedBack then call.startedAt = nil end
  if again.resource then calls.setResource(run, call, again.resource) end
  if again.gate then
    calls.setGate(run, index, call, again.gate, again.timeoutMs)
    -- Its owner may now park it.
    return run.owner and notices.send(run.owner, run.id, 'wake')
  elseif again.afterMs then
    call.tries, call.notBefore = call.tries + 1, now + again.afterMs
    return runs.checkAt(run, call.notBefore)
  elseif again.pauseMs then
    call.postponedAt = call.postponedAt or now
    if now - call.postponedAt > MAX_POSTPONED_MS then return calls.fail(run, index, call, 'postponed') end
    local pause = keys.pause('tool-' .. call.tool)
    if exec('PTTL', pause) < again.pauseMs then exec('SET', pause, again.reason, 'PX', again.pauseMs) end
  else
    call.handedBack = true
  end
  if call.gate == 'queue' then calls.enqueue(run, index, call) end
end

-- Records how an attempt ended, if its token still counts, and ends the job if one is named.
-- Args: id, index, token, queue, job, failure, sharable, and `again` or else the outcome, as the payload or `incoming`.
-- A call that is to wait for approval is the payload instead. Reply: null, or "lapsed" if the outcome must come again.
function ops.endAttempt(args, payload)
  local run, incoming = records.run(args.id), args.incoming and keys.incomingOutcome(args.incoming)
  local call = records.call(run, args.index)
  if call and call.token == args.token and args.again then
    if args.again.gate == 'approval' then records.put(keys.calls(run.id), 'use:' .. args.index, payload()) end
    postpone(run, args.index, call, args.again)
  elseif call and call.token == args.token then
    if incoming and exec('EXISTS', incoming) == 0 then return '"lapsed"' end
    local outcome = not incoming and payload()
    if call.share and args.sharable then sharing.keep(call, args.sharable, outcome) end
    calls.record(run, args.index, call, outcome, incoming)
    calls.wakeIfAnswered(run)
  end
  if incoming then exec('DEL', incoming) end
  if not args.job then return nil end
  -- A failed job is kept for people to see, and is deleted with its run.
  local failure = run and run.jobs <= REMEMBERED_JOBS and args.failure
  if failure then
    run.failedJobs = run.failedJobs or {}
    run.failedJobs[args.job] = args.queue
  end
  bullmq.finish(args.queue, args.job, args.token, failure)
end

-- Args: id, index. The payload is an event for the run's viewers.
function ops.progress(args, payload)
  local run = records.run(args.id)
  if records.call(run, args.index) and not run.early then notices.tell(run, 'viewers', 'event', payload()) end
end

return ops
