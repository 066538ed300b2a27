-- How a run ends, is opened again, and is removed.
local archive = require('lib/archive')
local bullmq = require('lib/bullmq')
local groups = require('lib/groups')
local notices = require('lib/notices')
local records = require('lib/records')
local resources = require('lib/resources')
local runs = require('lib/runs')
local tenants = require('lib/tenants')
local endings = {}

local HOOK_OPTIONS = { attempts = 15, removeOnComplete = true, removeOnFail = true }
HOOK_OPTIONS.backoff = { type = 'exponential', delay = 1000 }

-- An `onFinish` is an ordinary BullMQ job, with BullMQ's retries. The run keeps the result until it is done.
function endings.addHook(run, result, hook)
  local job = runs.addJob(run, 'finish-' .. run.agent, nil, HOOK_OPTIONS)
  run.hooks = run.hooks or {}
  run.hooks[job] = hook
  exec('HSET', keys.run(run.id), 'hook:' .. job, result)
  runs.checkAt(run, now + runs.CHECK_MS)
end

function endings.endHook(run, job)
  exec('HDEL', keys.run(run.id), 'hook:' .. job)
  run.hooks[job] = nil
  run.hooks = next(run.hooks) and run.hooks or nil
  if run.finishedAt then archive.noteRun(run, records.batch(run)) end
end

function endings.dropDefinitions(run)
  for _, definition in ipairs(run.definitions or {}) do
    if exec('HINCRBY', keys.snapshotUses(), definition.hash, -1) <= 0 then
      exec('HDEL', keys.snapshotUses(), definition.hash)
      exec('HDEL', keys.snapshots(), definition.hash)
    end
  end
  run.definitions, run.pinned = nil, nil
end

local function forgetEnding(run)
  local batch = records.batch(run)
  if batch and run.finishedAt then groups.tally(batch, run, -1) end
  runs.reindex(run, 'error', run.error and run.error.code, nil)
  exec('ZREM', keys.intents(), 'run:' .. run.id)
  exec('ZREM', keys.toArchive(), 'run ' .. run.id)
  run.error, run.finishedAt, run.failedTools, run.mayHaveActed = nil, nil, nil, nil
end

-- For a run that is not under way.
function endings.reopen(run, fromStart)
  if fromStart then
    exec('LTRIM', keys.transcript(run.id), 0, 0)
    exec('HDEL', keys.run(run.id), 'progress')
    runs.dropOutcomes(run)
    run.entries, run.resources = 1, nil
  end
  -- With no reply stored, nothing ties the run to the agent that it began with.
  if run.entries == 1 then endings.dropDefinitions(run) end
  exec('HDEL', keys.run(run.id), 'result')
  run.endedMs = (run.endedMs or 0) + now - (run.finishedAt or now)
  forgetEnding(run)
  run.step, run.reopenings, run.retriedAt, run.spentMs, run.countedAt = run.step + 1, run.reopenings + 1, now, 0, now
  runs.setStatus(run, 'queued')
end

-- Takes up the next message that was sent to a run that has ended. The result so far joins the transcript with it.
function endings.beginExchange(run)
  if not run.finishedAt or run.sends == run.exchange or run.deleting then return end
  local previous = exec('HGET', keys.run(run.id), 'result')
  run.exchange, run.pinned = run.exchange + 1, nil
  exec('HSET', keys.run(run.id), 'exchange:' .. run.exchange, run.entries)
  runs.takeMessage(run, keys.messages(run.id), '"previous":' .. previous)
  endings.reopen(run)
  groups.offer(run)
  if run.exchange < (run.cancelBefore or 0) then runs.stop(run, 'canceled', runs.CHECK_MS) end
  notices.tell(run, 'viewers', 'changed')
end

function endings.finish(run, ending, result)
  exec('HSET', keys.run(run.id), 'result', result)
  exec('ZREM', keys.checks(), run.id)
  runs.setStatus(run, ending.status)
  runs.reindex(run, 'error', nil, ending.error and ending.error.code)
  run.finishedAt, run.error, run.toolErrors = now, ending.error, ending.toolErrors
  run.failedTools, run.mayHaveActed = ending.failedTools, ending.mayHaveActed
  run.admitted, run.stop, run.crashes, run.timeoutMs = nil, nil, nil, nil
  local fits = run.watchers and #result < notices.MAX_BYTES
  notices.tell(run, 'watchers', 'end', fits and { run.exchange, result } or nil)
  run.watchers = nil
  groups.leave(run)
  -- A batch's runs expire with it, once it has delivered them.
  local batch = records.batch(run)
  if batch then groups.tally(batch, run, 1) end
  -- A conversation keeps its resources for its next message.
  local isChat = not batch and not run.parent and ending.status ~= 'canceled'
  if run.resources then resources.releaseAll(run, isChat) end
  if run.deleting then return end
  if ending.keepMs and not batch then exec('ZADD', keys.intents(), now + ending.keepMs, 'run:' .. run.id) end
  if ending.hook then endings.addHook(run, result, { reopenings = run.reopenings, losses = 0 }) end
  if run.hooks then runs.checkAt(run, now + runs.CHECK_MS) end
  archive.noteRun(run, batch)
  endings.beginExchange(run)
end

-- For a run that is not under way, and whose sub-agents' runs are gone.
function endings.remove(run)
  local batch = records.batch(run)
  forgetEnding(run)
  archive.forgetRun(run, batch)
  groups.leave(run)
  if batch and run.revision == batch.revision then
    exec('ZREM', keys.positions(batch.key), run.id)
    batch.total, batch.rowsHash = batch.total - 1, nil
  end
  if batch then groups.noteIfFinished(batch) end
  for _, name in ipairs(runs.fixedIndexes(run)) do
    exec('ZREM', keys.index(name), run.id)
  end
  if tenants.keyOf(run) then tenants.unlistIfUnused(tenants.keyOf(run)) end
  runs.setStatus(run, nil)
  for job, queue in pairs(run.failedJobs or {}) do
    bullmq.discard(queue, job)
  end
  for job in pairs(run.hooks or {}) do
    bullmq.discard('finish-' .. run.agent, job)
  end
  if run.resources then resources.releaseAll(run) end
  endings.dropDefinitions(run)
  notices.tell(run, 'viewers', 'changed')
  exec('ZREM', keys.checks(), run.id)
  runs.dropOutcomes(run)
  exec('UNLINK', keys.transcript(run.id), keys.messages(run.id), keys.steers(run.id))
  records.touch(run, nil)
  records.drop(keys.run(run.id))
end

return endings
