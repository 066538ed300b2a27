-- The token buckets that the fleet shares for each model. What they are set to is decided in core/governor.ts.
local records = require('lib/records')
local governors = {}

local DIMENSIONS, RAMP = { 'requests', 'input', 'output' }, schema.RAMP
local RAMPS = { requests = 'ramp:requests', input = 'ramp:input', output = 'ramp:output' }
local CAPS = { requests = 'cap:requests', input = 'cap:input', output = 'cap:output' }
-- Running totals wrap here, within the digits that cjson keeps.
local WRAP = 1e12
local ACCOUNT_KEPT_MS = 86400000

-- The ramp is one more bucket for each limit, which fills at its floor plus twice the recent traffic.
local function setRamp(governor, dimension)
  local ramp, name, limited = governor.caution or RAMP, RAMPS[dimension], governor.buckets[dimension]
  local rate = 2 * governor.recent[dimension]
  if limited then
    rate = math.min(rate + limited.rate * ramp.floor, limited.rate * (ramp.ceiling or math.huge))
  elseif dimension == 'requests' and (governor.caution or governor.startRate) then
    rate = math.max(rate, governor.caution and schema.LEAST_RATE or governor.startRate)
  else
    governor.buckets[name] = nil
    return
  end
  local bucket = governor.buckets[name] or { dimension = dimension, level = rate * ramp.burstMs }
  bucket.rate, bucket.capacity = rate, rate * ramp.burstMs
  governor.buckets[name] = bucket
end

local function governorOf(model)
  local isOfAccount = string.find(model, '#', 1, true)
  local hash = isOfAccount and keys.accountGovernor(model) or keys.governor()
  if isOfAccount then exec('PEXPIRE', hash, ACCOUNT_KEPT_MS) end
  local governor = records.get(hash, model)
  if not governor then
    governor = cjson.decode(schema.NEW_GOVERNOR)
    governor.at = now
    records.put(hash, model, governor)
  end
  local activeMs = now - math.max(governor.at, governor.blockedUntil or 0)
  if activeMs <= 0 then return governor end
  for _, bucket in pairs(governor.buckets) do
    bucket.level = bucket.level + bucket.rate * (now - governor.at)
  end
  if governor.caution and governor.caution.endsAt < now then governor.caution = nil end
  local fading = math.exp(-activeMs / (governor.caution or RAMP).memoryMs)
  for _, dimension in ipairs(DIMENSIONS) do
    governor.recent[dimension] = governor.recent[dimension] * fading
    setRamp(governor, dimension)
  end
  for _, bucket in pairs(governor.buckets) do
    bucket.level = math.min(bucket.capacity, bucket.level)
  end
  governor.at, governor.blockedUntil = now, nil
  return governor
end

local function charge(governor, dimension, amount)
  for _, bucket in pairs(governor.buckets) do
    if bucket.dimension == dimension then bucket.level = bucket.level - amount end
  end
  local memoryMs = (governor.caution or RAMP).memoryMs
  governor.recent[dimension] = math.max(0, governor.recent[dimension] + amount / memoryMs)
  setRamp(governor, dimension)
  governor.issued[dimension] = (governor.issued[dimension] + amount) % WRAP
  return governor.issued[dimension]
end

-- The config's limits are for a minute, and allow a second's worth at once.
function governors.applyCaps(permit)
  local buckets = governorOf(permit.model).buckets
  for _, dimension in ipairs(DIMENSIONS) do
    local name, cap = CAPS[dimension], permit.caps[dimension]
    local bucket = cap and (buckets[name] or { dimension = dimension, level = cap / 60 })
    if bucket then
      bucket.limit, bucket.rate, bucket.capacity = cap, cap / 60000, cap / 60
    end
    buckets[name] = bucket
  end
  permit.caps = nil
end

-- Charges what the call is forecast to use, or else says how long it must wait.
function governors.spend(permit)
  local governor = governorOf(permit.model)
  local forecast = governor.forecasts[permit.kind] or { extraInput = 0, output = permit.outputGuess, caution = 2 }
  local input = math.max(1, permit.newTokens + forecast.extraInput) * forecast.caution
  local needs = { requests = 1, input = math.ceil(input), output = math.ceil(forecast.output * forecast.caution) }
  local waitMs = (governor.blockedUntil or now) - now
  for _, bucket in pairs(governor.buckets) do
    waitMs = math.max(waitMs, (math.min(needs[bucket.dimension], bucket.capacity) - bucket.level) / bucket.rate)
  end
  if waitMs > 0 then return math.ceil(waitMs) end
  permit.charged, permit.issued = needs, {}
  for dimension, amount in pairs(needs) do
    permit.issued[dimension] = charge(governor, dimension, amount)
  end
end

-- A reported level was true at some time between the grant and now, which gives two bounds for it. It only ever
-- lowers a bucket: one that looks high may just have overtaken requests that are still on their way.
local function replace(governor, name, bucket, permit)
  local dimension, old = bucket.dimension, governor.buckets[name]
  local issuedSince = (governor.issued[dimension] - permit.issued[dimension] + WRAP / 2) % WRAP - WRAP / 2
  local gainSince = bucket.limit and bucket.rate * (now - permit.grantedAt) - issuedSince or 0
  if old and old.limit == bucket.limit then
    bucket.level = math.min(old.level, bucket.level + math.max(0, gainSince))
  else
    bucket.level = bucket.level + math.min(0, gainSince)
  end
  governor.buckets[name] = bucket
end

-- Cuts the pace and tightens the ramp for a while, once for all the calls that were granted at the old pace.
local function takeCare(governor, permit, report)
  local ramp, care = governor.caution or RAMP, report.care
  if care.ignoresOne and not (governor.caution or governor.blockedUntil) then return end
  if governor.caution and governor.caution.endsAt > permit.grantedAt + care.forMs then
    -- The cut has been made with this call counted, so only what is left of it is taken back.
    local left = care.cut * math.exp(math.min(0, permit.grantedAt - governor.at) / ramp.memoryMs)
    governor.recent.requests = governor.recent.requests + (1 - left) / ramp.memoryMs
    return
  end
  for _, dimension in ipairs(DIMENSIONS) do
    local bucket = governor.buckets[RAMPS[dimension]]
    governor.recent[dimension] = math.min(governor.recent[dimension], bucket and bucket.rate / 2 or math.huge)
      * care.cut
    governor.buckets[RAMPS[dimension]] = nil
  end
  governor.caution = {
    floor = math.min(ramp.floor, care.floor),
    ceiling = care.ceiling,
    burstMs = care.burstMs,
    memoryMs = math.min(ramp.memoryMs * care.slowing, care.forMs),
    endsAt = now + report.blockMs + care.forMs,
  }
end

function governors.settle(permit, report)
  local governor = governorOf(permit.model)
  for dimension, used in pairs(report.used) do
    charge(governor, dimension, used - permit.charged[dimension])
    permit.issued[dimension] = permit.issued[dimension] + used - permit.charged[dimension]
  end
  governor.forecasts[permit.kind] = report.forecast or governor.forecasts[permit.kind]
  governor.startRate = report.startRate or governor.startRate
  local gentle = report.wasInvalid and governor.buckets.gentle
  if gentle then gentle.level = math.min(gentle.capacity, gentle.level + 1) end
  if report.care then takeCare(governor, permit, report) end
  if report.blockMs then governor.blockedUntil = math.max(governor.blockedUntil or 0, now + report.blockMs) end
  for name, bucket in pairs(report.buckets) do
    if bucket then replace(governor, name, bucket, permit) end
    -- A reply that comes while everyone waits is older than the reason for that.
    if not bucket and not governor.blockedUntil then governor.buckets[name] = nil end
  end
  for _, dimension in ipairs(DIMENSIONS) do
    setRamp(governor, dimension)
  end
end

return governors
