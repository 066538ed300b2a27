import { pause } from 'bullmq/dist/cjs/scripts/pause-7.js';
import { embed } from './jobs.js';

/** The fleet as a whole. Nothing here takes longer when more runs are stored. */
export const overview: string = /* lua */ `
local STATUSES = { 'queued', 'running', 'waiting', 'succeeded', 'failed', 'canceled' }
local SAMPLED, GROUPS_LOOKED_AT = 20, 500

local function isKnown(queue)
  return isListed('declared', queue) or R('EXISTS', queuePrefix(queue) .. 'meta', queuePrefix(queue) .. 'wait') > 0
end

local function describeQueue(queue)
  local q = queuePrefix(queue)
  local meta = R('HMGET', q .. 'meta', 'paused', 'concurrency')
  local facts = { queue = queue, backlog = R('LLEN', q .. 'wait'), active = R('LLEN', q .. 'active'), known = isKnown(queue),
    paused = meta[1] ~= false, concurrency = tonumber(meta[2]), resting = R('GET', P .. 'pause:' .. queue) or nil }
  -- Started runs are put in front, so the next job need not be the oldest.
  for _, job in ipairs(R('LRANGE', q .. 'wait', -SAMPLED, -1)) do
    facts.oldest = math.min(facts.oldest or now, tonumber(R('HGET', q .. job, 'timestamp')) or now)
  end
  return cjson.encode(facts)
end

local function describeGovernor(model)
  local governor = record(P .. 'governors', model)
  local facts = { model = model, buckets = governor.buckets, blockedUntil = governor.blockedUntil, waiting = 0, budgeted = false }
  for _, key in ipairs(R('ZRANGE', P .. 'lanes:' .. model, 0, GROUPS_LOOKED_AT - 1)) do
    local group = groupOf(key) or {}
    if not group.paused then
      facts.waiting, facts.budgeted = facts.waiting + R('ZCARD', laneKey(model, key)), facts.budgeted or group.budget ~= nil
    end
  end
  return cjson.encode(facts)
end

function ops.survey()
  local facts = { now = now, runs = {}, approvals = R('ZCARD', P .. 'approvals'), crowded = isCrowded() }
  local names, workers, queues, governors = {}, {}, {}, {}
  for _, status in ipairs(STATUSES) do facts.runs[status] = R('ZCARD', P .. 'i:status:' .. status) end
  for _, text in ipairs(R('HVALS', P .. 'workers')) do
    if cjson.decode(text).lapses > now then workers[#workers + 1] = text end
  end
  for _, list in ipairs({ 'served', 'declared' }) do
    for _, queue in ipairs(R('ZRANGE', P .. list, 0, -1)) do names[queue] = true end
  end
  for _, agent in ipairs(R('HKEYS', P .. 'agents')) do names['agent-' .. agent] = true end
  for _, queue in ipairs(R('SMEMBERS', P .. 'pausedQueues')) do names[queue] = true end
  for _, field in ipairs(R('HKEYS', P .. 'stats')) do
    local tool = string.match(field, '^calls (%S+)')
    if tool then names['tool-' .. tool] = true end
  end
  -- A queue that no worker has announced shows for as long as jobs wait in it.
  for _, queue in ipairs(R('SMEMBERS', P .. 'queues')) do
    if R('EXISTS', queuePrefix(queue) .. 'wait') == 1 then names[queue] = true end
  end
  for queue in pairs(names) do queues[#queues + 1] = describeQueue(queue) end
  for index, model in ipairs(R('HKEYS', P .. 'governors')) do governors[index] = describeGovernor(model) end
  for _, key in ipairs(R('SRANDMEMBER', P .. 'admitting', GROUPS_LOOKED_AT)) do
    local group = groupOf(key) or {}
    if group.paused and key >= (facts.pausedBatch or group).key then facts.pausedBatch = { key = key, paused = group.paused } end
  end
  return object(facts, { workers = array(workers), queues = array(queues), governors = array(governors),
    agents = array(R('HVALS', P .. 'agents')) })
end

local PACE_ROWS = 50

-- Rows start in order, each when an earlier one ends. So a row's start tells when the count of ended rows stood at its
-- position less the cap. Once rows have been retried that no longer holds.
function ops.batchPace(args)
  local batch, pace, rows = groupOf(args.key), {}, P .. 'rows:' .. args.key
  if not batch then return pace end
  local done = batch.succeeded + batch.failed + batch.canceled
  local from, cost, priced = math.max(0, done - PACE_ROWS), 0, 0
  local ids = R('LRANGE', rows, from, from + PACE_ROWS - 1)
  for _, id in ipairs(ids) do
    local run = runOf(id)
    if run and run.finishedAt and run.status ~= 'canceled' then
      cost, priced = cost + (run.costUsd or 0) + ((run.delegated or {}).costUsd or 0), priced + 1
    end
  end
  if priced > 0 then pace.rowCostUsd = cost / priced end
  local first, latest = runOf(ids[1]), runOf(R('SRANDMEMBER', P .. 's:' .. args.key))
  if first and latest and latest.exchange == 0 then
    pace.since, pace.ended = first.startedAt, done - math.max(0, from + 1 - batch.cap)
  end
  return pace
end

${embed(pause)}

function ops.pauseQueue(args)
  if not isKnown(args.queue) then return false end
  local q = queuePrefix(args.queue)
  writeEvenIfFull()
  R(args.paused and 'SADD' or 'SREM', P .. 'pausedQueues', args.queue)
  pause({ q .. 'paused', q .. 'wait', q .. 'meta', q .. 'prioritized', q .. 'events', q .. 'delayed', q .. 'marker' },
    { args.paused and 'paused' or 'resumed', '1' })
  return true
end
`;
