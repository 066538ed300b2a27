/**
 * Permits for model calls. A run asks with a ticket, which is granted when its batch is not paused, the batch's budget
 * can hold the call's worst case, and the model's token buckets can pay for it. Runs that must wait stand in a lane for
 * each group, oldest first, and the lanes take turns.
 */
export const governor: string = /* lua */ `
local MINUTE = 60000
local DIMENSIONS = { 'requests', 'input', 'output' }
local GRANTS_AT_ONCE = 500
local MARGIN_MS = 200
local LEARNING_RATE = 0.03
local CACHE_LIFE_MS, WARM_UP_MS = 5 * MINUTE, 3000
-- Running totals wrap here, within the digits that cjson keeps.
local WRAP = 1e12

-- Until the API has answered, its lowest tier is assumed.
local function gentleBucket(level)
  return { dimension = 'requests', rate = 50 / MINUTE, capacity = 10, level = level }
end

local function governorOf(model)
  local key = P .. 'governors'
  local governor = record(key, model) or create(key, model, { at = now, turn = 0, habits = {},
    issued = { requests = 0, input = 0, output = 0 }, buckets = { gentle = gentleBucket(10) } })
  local elapsed = now - math.max(governor.at, governor.blockedUntil or 0)
  if elapsed > 0 then
    for _, bucket in pairs(governor.buckets) do
      bucket.level = math.min(bucket.capacity, bucket.level + bucket.rate * elapsed)
    end
    governor.at, governor.blockedUntil = now, nil
  end
  return governor
end

local function applyCaps(governor, caps)
  for _, dimension in ipairs(DIMENSIONS) do
    local name, cap = 'cap:' .. dimension, caps[dimension]
    local bucket = cap and (governor.buckets[name] or { dimension = dimension, level = cap / 60 })
    if bucket then bucket.limit, bucket.rate, bucket.capacity = cap, cap / MINUTE, cap / 60 end
    governor.buckets[name] = bucket
  end
end

local function charge(governor, amounts)
  for _, bucket in pairs(governor.buckets) do bucket.level = bucket.level - amounts[bucket.dimension] end
  for _, dimension in ipairs(DIMENSIONS) do
    governor.issued[dimension] = (governor.issued[dimension] + amounts[dimension]) % WRAP
  end
end

local function timeToAfford(governor, needs)
  local wait = (governor.blockedUntil or now) - now
  for _, bucket in pairs(governor.buckets) do
    wait = math.max(wait, (math.min(needs[bucket.dimension], bucket.capacity) - bucket.level) / bucket.rate)
  end
  return math.ceil(wait)
end

-- What a call will use: the size of what is new, corrected by how such calls have turned out. The fewer that have been
-- seen, the more is held back for error.
local function forecast(governor, request)
  local habit = governor.habits[request.kind] or { seen = 1, extraInput = 0, output = request.outputGuess }
  local caution = 1 + 1 / math.sqrt(habit.seen)
  local input = math.max(1, request.newTokens + habit.extraInput)
  return { requests = 1, input = math.ceil(input * caution), output = math.ceil(habit.output * caution) }
end

local function learnHabit(governor, request, typical)
  local habit = governor.habits[request.kind] or { seen = 0, extraInput = 0, output = 0 }
  habit.seen = math.min(habit.seen + 1, 10000)
  local weight = math.max(LEARNING_RATE, 1 / habit.seen)
  habit.extraInput = habit.extraInput + weight * (typical.input - request.newTokens - habit.extraInput)
  habit.output = habit.output + weight * (typical.output - habit.output)
  governor.habits[request.kind] = habit
end

-- The batch has been given a budget, or has changed lanes, since the run's owner last heard from it.
function mustAskAgain(run)
  local batch = batchOf(run)
  return batch and (batch.budget and not run.ticket.worstUsd or batch.economy ~= (run.economy or false))
end

-- For a ticket that holds nothing, or that has been released.
function sendBack(run)
  run.ticket, run.economy = nil, batchOf(run).economy or nil
  wake(run)
end

local function modelName(ticket)
  return 'the model ' .. ticket.model
end

local function batchAllows(batch, ticket)
  if batch.paused or ticket.sharesPrefix and now < (batch.coldUntil or 0) then return false end
  return affords(batch, ticket.worstUsd)
end

-- True when granted, a time to wait when the model is the obstacle, and false when the batch is.
local function tryGrant(run)
  local ticket, batch = run.ticket, batchOf(run)
  if batch and (mustAskAgain(run) or not batchAllows(batch, ticket)) then return false end
  if run.economy then
    R('ZADD', P .. 'pool', now, run.id)
  else
    local governor = governorOf(ticket.model)
    local needs = forecast(governor, ticket)
    local wait = timeToAfford(governor, needs)
    if wait > 0 then return wait end
    charge(governor, needs)
    ticket.needs = needs
    -- Rows that start together on a cold cache would each pay to write the same prefix, so one goes ahead.
    if batch and ticket.sharesPrefix then
      if now - (batch.prefixUsedAt or 0) > CACHE_LIFE_MS then batch.coldUntil = now + WARM_UP_MS end
      batch.prefixUsedAt = now
    end
    ticket.issued = { requests = governor.issued.requests, input = governor.issued.input, output = governor.issued.output }
    startClock(run)
  end
  if batch then
    reserve(batch, ticket.worstUsd or 0, 1)
    ticket.generation = batch.generation
    run.turnNumber = run.turnNumber or nextCallNumber(run, modelName(ticket))
  end
  ticket.grantedAt = now
  return true
end

function mayCall(run)
  return run.ticket and run.ticket.grantedAt and (not run.economy or run.replied) or false
end

function laneKey(model, group)
  return P .. 'lane:' .. model .. ' ' .. (group or '')
end

local function takeTurn(model, group, mode)
  local governor = governorOf(model)
  governor.turn = governor.turn + 1
  R('ZADD', P .. 'lanes:' .. model, mode, governor.turn, group or '')
end

-- Grants what can be granted, and says in how long more could be.
local function pump(model)
  local lanes, passed = P .. 'lanes:' .. model, 0
  for _ = 1, GRANTS_AT_ONCE do
    local group = R('ZRANGE', lanes, passed, passed)[1]
    if not group then return nil end
    local id = R('ZRANGE', laneKey(model, group), 0, 0)[1]
    if not id then
      R('ZREM', lanes, group)
    else
      local run = runOf(id)
      local verdict = tryGrant(run)
      if type(verdict) == 'number' then return verdict end
      if verdict then
        R('ZREM', laneKey(model, group), id)
        takeTurn(model, group, 'XX')
        if mayCall(run) then wake(run) end
      elseif mustAskAgain(run) then
        R('ZREM', laneKey(model, group), id)
        sendBack(run)
      else
        passed = passed + 1
      end
    end
  end
  return 0
end

local function grantAtOnce(run, request)
  applyCaps(governorOf(request.model), request.caps)
  run.ticket, request.caps = request, nil
  return R('EXISTS', P .. 'lanes:' .. request.model) == 0 and tryGrant(run) == true
end

-- An owner asks for its next permit when it dispatches, so that the results and the permit reach it together.
function grantAhead(run)
  local request = run.nextPermit
  run.nextPermit = nil
  if not request or not run.owner or request.resultBytes >= MAX_NOTICE_BYTES then return false end
  request.newTokens = request.newTokens + math.ceil(request.resultBytes / 4)
  if not grantAtOnce(run, request) then run.ticket = nil end
  return run.ticket ~= nil
end

function requestPermit(run, request)
  local model = request.model
  if not grantAtOnce(run, request) then
    R('ZADD', laneKey(model, run.group), run.seq, run.id)
    takeTurn(model, run.group, 'NX')
    pump(model)
  end
  -- A row's time limit is for its own work, and not for the rows before it.
  if batchOf(run) and not mayCall(run) then stopClock(run) end
end

-- A bucket is as deep as the most that it has been seen to hold, because the API may enforce a minute's limit by the
-- second. "Remaining" was true at some time between the grant and now, which gives two bounds for the level. A reading
-- only ever lowers it: one that looks high may just have overtaken requests that are still on their way.
local function learn(governor, ticket, dimension, allowance, used)
  local rate = allowance.limit / MINUTE
  local bucket = governor.buckets[dimension]
  if not bucket or bucket.limit ~= allowance.limit then
    bucket = { dimension = dimension, limit = allowance.limit, rate = rate, depth = 0 }
    governor.buckets[dimension] = bucket
  end
  bucket.depth = math.min(allowance.limit, math.max(bucket.depth, allowance.remaining + used))
  local margin = math.min(bucket.depth / 5, rate * MARGIN_MS)
  bucket.capacity = math.max(bucket.depth - margin, rate * MARGIN_MS)
  local issuedSince = (governor.issued[dimension] - ticket.issued[dimension] + WRAP / 2) % WRAP - WRAP / 2
  local gainSince = rate * (now - ticket.grantedAt) - issuedSince
  local reading = allowance.remaining - margin
  if bucket.level then
    bucket.level = math.min(bucket.level, reading + math.max(0, gainSince))
  else
    bucket.level = reading + math.min(0, gainSince)
  end
end

local function settleWithGovernor(ticket, report)
  local governor, correction = governorOf(ticket.model), {}
  for _, dimension in ipairs(DIMENSIONS) do
    correction[dimension] = report.used[dimension] - ticket.needs[dimension]
    ticket.issued[dimension] = ticket.issued[dimension] + correction[dimension]
  end
  charge(governor, correction)
  if report.typical then learnHabit(governor, ticket, report.typical) end
  for dimension, allowance in pairs(report.allowance or {}) do
    learn(governor, ticket, dimension, allowance, report.used[dimension])
  end
  if report.blockMs then
    -- Everyone waits, and then starts slowly instead of all at once.
    governor.blockedUntil = math.max(governor.blockedUntil or 0, now + report.blockMs)
    governor.buckets.gentle = gentleBucket(1)
  elseif (report.typical or next(report.allowance or {})) and (governor.blockedUntil or 0) < now then
    governor.buckets.gentle = nil
  end
end

-- A turn's tries count as one call, which says nothing of the model's health until it has a reply or no try left.
local function noteReport(batch, run, ticket, report)
  local name = modelName(ticket)
  if report.typical then
    batch.coldUntil, run.turnNumber = nil, nil
    noteSuccess(run, name, ticket.grantedAt)
  end
  if report.outage then
    noteFailure(run, { name = name, number = run.turnNumber, startedAt = ticket.grantedAt, reason = report.outage })
  end
  if report.halt then pauseBatch(batch, 'account', report.halt) end
end

function releaseTicket(run, report)
  local ticket, batch = run.ticket, batchOf(run)
  if not ticket then return end
  run.ticket = nil
  if not ticket.grantedAt then
    R('ZREM', laneKey(ticket.model, run.group), run.id)
    return
  end
  if batch then unreserve(batch, ticket, run.replied) end
  if run.economy then
    R('ZREM', P .. 'pool', run.id)
    R('HDEL', P .. 'r:' .. run.id, 'reply')
    run.replied = nil
    -- A reply that was delivered and never read was paid for all the same.
    if batch and not report and ticket.spent then chargeBatch(batch, ticket.generation, ticket.spent) end
  elseif report then
    settleWithGovernor(ticket, report)
  end
  if batch and report then noteReport(batch, run, ticket, report) end
  pump(ticket.model)
end

function ops.pump()
  local soonest
  for _, model in ipairs(R('HKEYS', P .. 'governors')) do
    local wait = pump(model)
    if wait then soonest = math.min(soonest or wait, wait) end
  end
  return soonest
end
`;
