/// <reference path="./bullmq-scripts.d.ts" />
import { addStandardJob } from 'bullmq/dist/cjs/scripts/addStandardJob-9.js';
import { moveToActive } from 'bullmq/dist/cjs/scripts/moveToActive-11.js';
import { moveToFinished } from 'bullmq/dist/cjs/scripts/moveToFinished-14.js';
import { removeJob } from 'bullmq/dist/cjs/scripts/removeJob-2.js';

/** One of BullMQ's scripts as a Lua function. */
export function embed({ name, content }: { name: string; content: string }): string {
  return `local function ${name}(KEYS, ARGV)\n${content}\nend`;
}

/**
 * Jobs move by BullMQ's own scripts, called from inside Turnmill's. A write and the job that it owes are then one atomic
 * step, as are taking a job and claiming its work, so nothing can fall between them. The scripts' arguments are not
 * BullMQ's public interface, which is why its version is pinned.
 */
export const jobs: string = /* lua */ `
${embed(addStandardJob)}
${embed(moveToActive)}
${embed(moveToFinished)}
${embed(removeJob)}

local function queuePrefix(queue)
  return P .. 'q:' .. queue .. ':'
end

-- Whether a worker that is alive has put the queue on a list: 'served' or 'declared'.
local function isListed(list, queue)
  return tonumber(R('ZSCORE', P .. list, queue) or 0) > now
end

-- Redis would format the number again for each command that it is passed to.
local nowText = string.format('%d', now)

-- The keys that one of BullMQ's scripts takes, made once for each queue in a script.
local keyLists = {}

local function keysOf(queue, names)
  local name = queue .. names
  if not keyLists[name] then
    local q, keys = queuePrefix(queue), {}
    for key in string.gmatch(names, '%S+') do keys[#keys + 1] = q .. key end
    keyLists[name] = keys
  end
  return keyLists[name]
end

local NO_OPTIONS, IN_FRONT = cmsgpack.pack({ attempts = 1 }), cmsgpack.pack({ attempts = 1, lifo = true })

local FEW_RUNS, TURNS_LOOKED_AT = 50, 200
local hasGroups

-- Moves a new job up, to alternate with the jobs of large groups. Others of its kind keep their order, and none starves.
local function takeTurnWithBulk(wait, id)
  if hasGroups == nil then hasGroups = R('EXISTS', P .. 'admitting') == 1 end
  if not hasGroups then return end
  local nextUp, pivot = R('LRANGE', wait, -TURNS_LOOKED_AT, -1), nil
  for _, other in ipairs(nextUp) do
    if string.sub(other, 1, 1) == 'b' then pivot = other elseif other ~= id then break end
  end
  if pivot and R('LREM', wait, 1, id) == 1 then R('LINSERT', wait, 'BEFORE', pivot, id) end
end

-- No id is used twice, because BullMQ silently drops a job whose id it still knows. A large group's begin with "b".
local function addJob(queue, run, call, options)
  run.jobs = run.jobs + 1
  -- The first runs of a large batch are admitted while few have started.
  local isBulk = run.group and R('SCARD', P .. 's:' .. run.group) + (call and 0 or R('LLEN', P .. 'b:' .. run.group)) > FEW_RUNS
  local id = string.format('%s%d-%d', isBulk and 'b' or 'j', run.seq, run.jobs)
  local keys = keysOf(queue, ' wait paused meta id completed delayed active events marker')
  local data = cjson.encode({ runId = run.id, call = call })
  R('SADD', P .. 'queues', queue)
  addStandardJob(keys, { cmsgpack.pack({ queuePrefix(queue), id, queue, nowText }), data, options or NO_OPTIONS })
  if not isBulk and not options then takeTurnWithBulk(keys[1], id) end
  return id
end

local function jobData(fields)
  for index = 1, #fields, 2 do
    if fields[index] == 'data' then
      local ok, data = pcall(cjson.decode, fields[index + 1])
      if ok and type(data) == 'table' and type(data.runId) == 'string' then return data end
    end
  end
  return {}
end

-- Gives a function that locks the next job and returns its id and data, or nothing when there is none to take.
local function jobTaker(queue, token, lockMs)
  local q = queuePrefix(queue)
  local keys = keysOf(queue, ' wait active prioritized events stalled limiter delayed paused meta pc marker')
  local args = { q, nowText, cmsgpack.pack({ token = token, lockDuration = tostring(lockMs) }) }
  return function()
    local taken = moveToActive(keys, args)
    if taken[1] ~= 0 then return taken[2], jobData(taken[1]) end
    -- BullMQ leaves its marker after each job, which would wake a worker for nothing.
    R('ZREM', q .. 'marker', '0')
  end
end

local function holdsJob(queue, id, token)
  return R('GET', queuePrefix(queue) .. id .. ':lock') == token
end

local KEEP_NONE, KEEP_BRIEFLY = { count = 0 }, { count = 1000, age = 3600 }

-- Does nothing unless the token still holds the job. A failure is a fixed word, so that no user's data stays behind.
local function endJob(queue, id, token, failure)
  local q, target = queuePrefix(queue), failure and 'failed' or 'completed'
  local keys = keysOf(queue, ' wait active prioritized events stalled limiter delayed paused meta pc target job metrics marker')
  keys[11], keys[12] = q .. target, q .. id
  local options = { token = token, keepJobs = failure and KEEP_BRIEFLY or KEEP_NONE, attempts = 1, maxMetricsSize = '' }
  moveToFinished(keys, { id, nowText, failure and 'failedReason' or 'returnvalue', failure or 'null', target, '0', q,
    cmsgpack.pack(options) })
end

-- A job that a worker holds stays, and is dropped when that worker ends it.
local function discardJob(queue, id)
  local q = queuePrefix(queue)
  removeJob({ q .. id, q .. 'repeat' }, { id, '0', q })
end

local function jobIsAlive(queue, id)
  if not id then return false end
  local q = queuePrefix(queue)
  local job = R('HMGET', q .. id, 'data', 'finishedOn')
  if not job[1] or job[2] then return false end
  return R('EXISTS', q .. id .. ':lock', q .. 'wait', q .. 'delayed', q .. 'prioritized') > 0
    or R('LPOS', q .. 'active', id) ~= false
end
`;
