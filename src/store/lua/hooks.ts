/** An agent's `onFinish` is an ordinary BullMQ job, with BullMQ's retries. The run keeps the result until it is done. */
export const hooks: string = /* lua */ `
local HOOK_CHECK_MS, MAX_HOOK_LOSSES = 10000, 3

function addHook(run, result, losses)
  local options = { attempts = 15, backoff = { type = 'exponential', delay = 1000 }, removeOnComplete = true, removeOnFail = true }
  local job = addJob('finish-' .. run.agent, run, nil, cmsgpack.pack(options))
  run.hooks = run.hooks or {}
  run.hooks[job] = { losses = losses or 0, exchange = run.exchange }
  R('HSET', P .. 'r:' .. run.id, 'hook:' .. job, result)
  R('ZADD', P .. 'due', now + HOOK_CHECK_MS, run.id)
  return run.hooks[job]
end

local function endHook(run, job)
  R('HDEL', P .. 'r:' .. run.id, 'hook:' .. job)
  run.hooks[job] = nil
  if not next(run.hooks) then run.hooks = nil end
end

-- Replaces the jobs that were removed from outside, or that died with too many workers.
function inspectHooks(run)
  local lost = {}
  for job, hook in pairs(run.hooks or {}) do
    if not jobIsAlive('finish-' .. run.agent, job) then lost[job] = hook end
  end
  for job, hook in pairs(lost) do
    if hook.losses < MAX_HOOK_LOSSES then
      addHook(run, R('HGET', P .. 'r:' .. run.id, 'hook:' .. job), hook.losses + 1).exchange = hook.exchange
    end
    endHook(run, job)
  end
  if run.hooks then R('ZADD', P .. 'due', now + HOOK_CHECK_MS, run.id) else R('ZREM', P .. 'due', run.id) end
end

function ops.hook(args)
  local run = runOf(args.id)
  local hook = run and run.hooks and run.hooks[args.job]
  if not hook then return nil end
  local stored = R('HMGET', P .. 'r:' .. run.id, 'hook:' .. args.job, 'context')
  return object({ stamp = { run.createdAt, run.seq, hook.exchange } }, { result = stored[1], context = stored[2] })
end

function ops.endHook(args)
  local run = runOf(args.id)
  if run and run.hooks and run.hooks[args.job] then endHook(run, args.job) end
end
`;
