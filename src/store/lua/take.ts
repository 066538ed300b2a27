/** Takes up to a number of jobs from a queue, and claims the call or acquires the run that each stands for. */
export const take: string = /* lua */ `
local MAX_TAKEN_BYTES = 8000000

-- Gives the work, or true if the job has gone back to its holder.
local function workFor(args, job, data)
  local run = runOf(data.runId)
  local call = args.tool and type(data.call) == 'number' and pendingCall(run, data.call)
  local subject = call or not args.tool and run
  if not subject or subject.job ~= job then return nil end
  local holder = subject.token or subject.owner
  if holder and holder ~= args.token and spare(subject, args.lockMs) then
    R('SET', queuePrefix(args.queue) .. job .. ':lock', holder, 'PX', args.lockMs)
    return true
  end
  subject.spared = nil
  if call then return claimCall(run, data.call, call, args, job) end
  return acquire(run, args, job)
end

local function waitBeforeTaking(args)
  if not args.tool then return 0 end
  return math.max(R('PTTL', P .. 'pause:' .. args.queue), rateWait(args.tool.limit))
end

function ops.take(args)
  local work, jobs, bytes = {}, {}, 0
  local function begin(job, data)
    local item = workFor(args, job, data)
    if item == true then return end
    if not item then return endJob(args.queue, job, args.token) end
    work[#work + 1], jobs[#jobs + 1], bytes = item, job, bytes + #item
  end

  -- A worker has one take under way for a queue. If its reply was lost, it gets the same jobs again.
  local memoKey = P .. 'took:' .. inboxOf(args.token) .. ':' .. args.queue
  local memo = R('GET', memoKey)
  if memo and string.sub(memo, 1, #args.token + 1) == args.token .. ' ' then
    for job in string.gmatch(memo, ' (%S+)') do
      if holdsJob(args.queue, job, args.token) then begin(job, jobData(R('HGETALL', queuePrefix(args.queue) .. job))) end
    end
    return object({ more = true, waitMs = 0 }, { work = array(work) })
  end

  local takeJob, more, waitMs = jobTaker(args.queue, args.token, args.lockMs), true, 0
  for _ = 1, args.count do
    waitMs = waitBeforeTaking(args)
    if waitMs > 0 or bytes > MAX_TAKEN_BYTES then break end
    local job, data = takeJob()
    more = job ~= nil
    if not more then break end
    begin(job, data)
  end
  if #jobs > 0 then R('SET', memoKey, args.token .. ' ' .. table.concat(jobs, ' '), 'PX', args.lockMs) end
  return object({ more = more, waitMs = waitMs }, { work = array(work) })
end
`;
