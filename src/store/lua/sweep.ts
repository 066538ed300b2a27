/** The workers' announcements, and the sweeper: timers, deadlines, lost jobs, admission and retention. */
export const sweep: string = /* lua */ `
local MAX_CHECK_MS = 60000
local KEPT_EVENTS = 200

-- Rebuilds the lists of what is served and what is in some config, from the workers that are alive.
local function listQueues()
  drop(P .. 'served')
  drop(P .. 'declared')
  local workers = R('HGETALL', P .. 'workers')
  for index = 1, #workers, 2 do
    local worker = cjson.decode(workers[index + 1])
    if worker.lapses < now then R('HDEL', P .. 'workers', workers[index]) end
    for _, list in ipairs({ 'served', 'declared' }) do
      for _, queue in ipairs(worker[list]) do R('ZADD', P .. list, 'GT', worker.lapses, queue) end
    end
  end
end

function ops.announce(args)
  local worker = args.worker
  worker.lapses = now + args.lifeMs
  local isNew = R('HSET', P .. 'workers', worker.id, cjson.encode(worker)) == 1
  for _, list in ipairs({ 'served', 'declared' }) do
    for _, queue in ipairs(worker[list]) do R('ZADD', P .. list, 'GT', worker.lapses, queue) end
  end
  for _, queue in ipairs(worker.served) do
    local meta, concurrency = queuePrefix(queue) .. 'meta', args.concurrency[queue]
    R('HSET', meta, 'opts.maxLenEvents', KEPT_EVENTS)
    -- In a rolling deploy the newest worker's limit holds. An older one only restores a limit that was wiped.
    if concurrency then R(isNew and 'HSET' or 'HSETNX', meta, 'concurrency', concurrency)
    elseif isNew then R('HDEL', meta, 'concurrency') end
  end
  for name, facts in pairs(args.agents) do R(isNew and 'HSET' or 'HSETNX', P .. 'agents', name, cjson.encode(facts)) end
  if not isNew then return end
  listQueues()
  -- A pause that a new worker ends was the death of the others, and their jobs need not wait for them.
  record(P .. 'pulse', 'sweeps', {}).at = now
end

function ops.retire(args)
  R('HDEL', P .. 'workers', args.id)
  listQueues()
end

local function inspectQueued(run, index, call, batch, unservedMs)
  local queue = toolQueue(call)
  if not jobIsAlive(queue, call.job) then
    if (call.notBefore or 0) > now then return call.notBefore end
    if batch and batch.paused then return nil end
    startClock(run, 'pause')
    enqueueCall(run, index, call)
  end
  if isListed('served', queue) or batch and isListed('declared', queue) then
    call.unservedAt = nil
    return nil
  end
  -- Counted from when it was first seen, so that time with the whole fleet down is not held against the call.
  call.unservedAt = call.unservedAt or now
  if now < call.unservedAt + unservedMs then return call.unservedAt + unservedMs end
  failCall(run, index, call, 'unserved')
end

local EXPIRED = { approval = 'unapproved', outside = 'uncompleted' }

local function inspect(run, unservedMs)
  if FINAL[run.status] then return inspectHooks(run) end
  local nextAt = now + math.min(MAX_CHECK_MS, math.max(CHECK_MS, (now - run.changedAt) / 2))
  -- With no job that could get lost, only a deadline is worth a look.
  if not run.owner and not run.job and waitsOnlyForOthers(run) then nextAt = math.huge end
  for index = 0, run.calls - 1 do
    local call = pendingCall(run, index)
    if call and call.token and (call.deadline or math.huge) <= now and spare(call, CHECK_MS) then call.deadline = now + CHECK_MS end
    if call and call.deadline and call.deadline <= now then
      failCall(run, index, call, EXPIRED[call.gate] or 'interrupted')
      nextAt = math.min(nextAt, now + CHECK_MS)
    elseif call then
      -- Its coordinator would not have parked, had its config still said to run this tool.
      if call.gate == 'coordinator' and not run.owner and not run.job then call.gate = 'queue' end
      local due = call.gate == 'queue' and inspectQueued(run, index, call, batchOf(run), unservedMs)
      nextAt = math.min(nextAt, due or nextAt, call.deadline or nextAt)
    end
  end
  local wakeAt = not run.stoppedAt and run.wakeAt or math.huge
  R('ZADD', P .. 'due', math.min(nextAt, wakeAt > now and wakeAt or nextAt), run.id)
  if run.owner or run.job then
    if jobIsAlive(agentQueue(run), run.job) then return end
    -- An owner that is alive may still commit, until another takes the new job.
    enqueueRun(run, true)
  elseif wakeAt <= now then
    wake(run)
  end
end

local function admitBacklogs()
  for _, key in ipairs(R('SRANDMEMBER', P .. 'admitting', SWEEP_AT_ONCE)) do
    local group = groupOf(key)
    if group then
      admit(group)
      pauseIfOnlyHeld(group)
    end
    if R('EXISTS', P .. 'b:' .. key, P .. 's:' .. key) == 0 then
      R('SREM', P .. 'admitting', key)
      if group and not group.rev then drop(P .. 'g:' .. key) end
    end
  end
end

-- Says whether more is due at once.
function ops.sweep(args)
  pulse().at = now
  local ids = due('due')
  for _, id in ipairs(ids) do
    local run = runOf(id)
    if run then inspect(run, args.unservedMs) else R('ZREM', P .. 'due', id) end
  end
  admitBacklogs()
  return #ids == SWEEP_AT_ONCE
end

local function expireBatch(key)
  local ids = R('ZRANGE', P .. 'i:group:' .. key, 0, SWEEP_AT_ONCE - 1)
  groupOf(key).expiring = true
  for _, id in ipairs(ids) do deleteRun(runOf(id)) end
  if #ids == SWEEP_AT_ONCE then return end
  for name in pairs(groupOf(key).health) do drop(failuresKey(groupOf(key), name)) end
  for _, kind in ipairs({ 'g:', 'b:', 'h:', 's:', 'rows:' }) do drop(P .. kind .. key) end
  R('ZREM', P .. 'batches', key)
  R('ZREM', P .. 'batchExpiry', key)
end

-- Apart from the sweep, because it must work when Redis is full.
function ops.expire()
  local ids, batch = due('expiry'), due('batchExpiry')[1]
  if #ids == 0 and not batch then return shedTranscripts(SWEEP_AT_ONCE) == SWEEP_AT_ONCE end
  writeEvenIfFull()
  for _, id in ipairs(ids) do
    local run = runOf(id)
    if not run then
      R('ZREM', P .. 'expiry', id)
    elseif run.hooks then
      R('ZADD', P .. 'expiry', now + CHECK_MS, id)
    else
      deleteRun(run)
    end
  end
  if batch then expireBatch(batch) end
  return true
end
`;
