/** Admission. A batch is a group with a list of rows, totals and a budget. */
export const groups: string = /* lua */ `
local ADMIT_AT_ONCE = 1000
local HEALTH_WINDOW, HEALTH_FAILURES = 30, 27

local function groupOf(key)
  return key and record(P .. 'g:' .. key, 'control')
end

local function batchOf(run)
  local group = groupOf(run.group)
  return group and group.rev and group or nil
end

local crowded
-- The last fifth of Redis's memory is kept for the runs that have started. Where INFO is not allowed, none is.
local function isCrowded()
  if crowded == nil then
    local info = redis.pcall('INFO', 'memory')
    local limit = type(info) == 'string' and tonumber(string.match(info, '\\nmaxmemory:(%d+)')) or 0
    crowded = limit > 0 and tonumber(string.match(info, '\\nused_memory:(%d+)')) > 0.8 * limit
  end
  return crowded
end

local function admit(group)
  local backlog, started = P .. 'b:' .. group.key, P .. 's:' .. group.key
  if group.paused or group.storing then return end
  for _ = 1, math.min(ADMIT_AT_ONCE, group.cap - R('SCARD', started)) do
    if R('EXISTS', backlog) == 0 or isCrowded() then return end
    local run = runOf(R('LPOP', backlog))
    if run and run.status == 'queued' and not run.origin then
      R('SADD', started, run.id)
      start(run)
    end
  end
end

local function offer(run, cap)
  if not run.group then return start(run) end
  local group = record(P .. 'g:' .. run.group, 'control', { key = run.group, cap = run.cap })
  group.cap = cap or group.cap
  R('RPUSH', P .. 'b:' .. group.key, run.id)
  R('SADD', P .. 'admitting', group.key)
  admit(group)
end

local function pauseBatch(batch, code, message)
  batch.paused = batch.paused or { code = code, message = message }
end

local function noteIfComplete(batch)
  local complete = not batch.storing and batch.succeeded + batch.failed + batch.canceled >= batch.total
  batch.finishedAt = complete and (batch.finishedAt or now) or nil
  if complete then batch.paused = nil end
end

local function tally(batch, run, change)
  if run.rev ~= batch.rev then return end
  batch[run.status] = batch[run.status] + change
  if run.error then
    local cause = batch.causes[run.error.code] or { count = 0, example = run.error.message }
    cause.count = cause.count + change
    batch.causes[run.error.code] = cause.count > 0 and cause or nil
  end
  noteIfComplete(batch)
end

-- Pauses a batch when nearly all of its recent uses of one tool, or of the model, have failed.
local function noteHealth(run, name, failure)
  local batch = batchOf(run)
  if not batch or not (failure or batch.health[name]) then return end
  local history = string.sub((batch.health[name] or '') .. (failure and 'x' or '.'), -HEALTH_WINDOW)
  local _, failures = string.gsub(history, 'x', '')
  batch.health[name] = failures > 0 and history or nil
  if failure and failures >= HEALTH_FAILURES then
    local counts = failures .. ' of the last ' .. #history .. ' calls to ' .. name .. ' failed'
    pauseBatch(batch, 'outage', counts .. '. The latest: ' .. failure)
  end
end
`;
