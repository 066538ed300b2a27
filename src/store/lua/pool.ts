/**
 * The economy lane. Granted turns arrive in `pool`, are sorted by batch, and leave in shipments. A shipment is
 * Turnmill's record of one Message Batch, and is stored before that is created.
 *
 *   intended ──its id is recorded, or found among the candidates──▶ sent ──results delivered──▶ closing ──▶ deleted
 *       └──────────────────── refused, or no candidate is ours ───────────────────────────────────▲
 *
 * A turn's ticket names its shipment, and only that shipment can answer it. Entries of runs that have moved on are
 * dropped when they are met.
 *   pools:<agent>  set: batches with pooled turns     pool:<agent>:<batch>  sorted set: run ids by arrival
 *   shipments:<agent>  sorted set: ids by next look   shipment:<id>  hash: control, and the run of each open <index>
 */
export const pool: string = /* lua */ `
local TURNS_AT_ONCE, MAX_POOL_PAGE_BYTES = 500, 2000000
local QUIET_MS, MAX_GATHER_MS, ABANDON_CHECK_MS = 2000, 30000, 1000

local function poolKey(agent, group)
  return P .. 'pool:' .. agent .. ':' .. group
end

local function shipmentKey(id)
  return P .. 'shipment:' .. id
end

local function shipmentOf(id)
  return record(shipmentKey(id), 'control')
end

local function lookAgainAt(shipment, time)
  R('ZADD', P .. 'shipments:' .. shipment.agent, time, shipment.id)
end

local function poolingOf(batch)
  batch.pooling = batch.pooling or {}
  return batch.pooling
end

local function isPooled(run)
  return run and run.economy and run.ticket and run.ticket.grantedAt and not run.ticket.shipment
end

local function askerOf(shipment, index)
  local run = runOf(R('HGET', shipmentKey(shipment.id), index))
  return run and run.ticket and run.ticket.shipment == shipment.id and run or nil
end

local function addToPool(run, arrivedAt)
  R('ZADD', poolKey(run.agent, run.group), arrivedAt, run.id)
  R('SADD', P .. 'pools:' .. run.agent, run.group)
end

-- Says whether it has sorted them all.
local function sortArrivals()
  local arrivals = R('ZPOPMIN', P .. 'pool', TURNS_AT_ONCE)
  for index = 1, #arrivals, 2 do
    local run = runOf(arrivals[index])
    if isPooled(run) then addToPool(run, arrivals[index + 1]) end
  end
  return #arrivals < 2 * TURNS_AT_ONCE
end

local function maySend(batch)
  return batch and not batch.paused and (poolingOf(batch).notBefore or 0) <= now
end

local function hasGathered(key, batch, limit)
  local size, started = R('ZCARD', key), R('SCARD', P .. 's:' .. batch.key)
  local isEveryone = size >= started and (started >= batch.cap or R('EXISTS', P .. 'b:' .. batch.key) == 0)
  local function age(rank) return now - R('ZRANGE', key, rank, rank, 'WITHSCORES')[2] end
  return isEveryone or size >= limit or age(-1) >= QUIET_MS or age(0) >= MAX_GATHER_MS
end

-- The hold only spares other coordinators the reading. It is "intend" that gives each turn to one shipment.
local function claimPool(agent, args)
  for _, group in ipairs(R('SRANDMEMBER', P .. 'pools:' .. agent, 100)) do
    local key, batch = poolKey(agent, group), groupOf(group)
    if not batch or R('EXISTS', key, P .. 's:' .. group) < 2 then
      drop(key)
      R('SREM', P .. 'pools:' .. agent, group)
    elseif args.maxTurns and maySend(batch) and (batch.pooling.heldUntil or 0) <= now then
      local limit = math.min(args.maxTurns, batch.pooling.limit or args.maxTurns)
      if hasGathered(key, batch, limit) then
        batch.pooling.heldUntil = now + args.leaseMs
        return { agent = agent, group = group, limit = limit, refusals = batch.pooling.refusals or 0 }
      end
    end
  end
end

local function isAbandoned(shipment)
  while shipment.firstAsker < shipment.count and not askerOf(shipment, shipment.firstAsker) do
    shipment.firstAsker = shipment.firstAsker + 1
  end
  return shipment.firstAsker == shipment.count
end

local function claimShipment(agent, args)
  for _, id in ipairs(due('shipments:' .. agent)) do
    local shipment = shipmentOf(id)
    if not shipment.abandoned and isAbandoned(shipment) then shipment.abandoned, shipment.pollAt = true, now end
    if shipment.pollAt <= now then
      shipment.token = args.token
      -- A sender that has lost its hold may have left a request on its way.
      shipment.doubtedAt = shipment.doubtedAt or now
      lookAgainAt(shipment, now + args.leaseMs)
      return shipment
    end
    lookAgainAt(shipment, math.min(shipment.pollAt, now + ABANDON_CHECK_MS))
  end
end

function ops.claimEconomyWork(args)
  local work = { now = now, more = not sortArrivals() }
  for _, agent in ipairs(args.agents) do
    if R('EXISTS', P .. 'pools:' .. agent, P .. 'shipments:' .. agent) > 0 then
      work.busy = true
      if not work.more then work.pool = work.pool or claimPool(agent, args) end
      if args.follows then work.shipment = work.shipment or claimShipment(agent, args) end
    end
  end
  return work
end

function ops.readPool(args)
  local key, turns, bytes = poolKey(args.agent, args.group), {}, 0
  local ids = R('ZRANGE', key, args.from, args.from + math.min(args.count, TURNS_AT_ONCE) - 1)
  for _, id in ipairs(ids) do
    local run = runOf(id)
    if isPooled(run) and (mustAskAgain(run) or isOverBudget(batchOf(run))) then
      releaseTicket(run)
      sendBack(run)
    end
    if isPooled(run) then
      local stored = R('HMGET', P .. 'r:' .. id, 'progress', 'settings')
      turns[#turns + 1] = object({ control = run },
        { progress = stored[1], settings = stored[2], entries = array(R('LRANGE', P .. 'm:' .. id, 0, -1)) })
      bytes = bytes + #turns[#turns]
      if bytes > MAX_POOL_PAGE_BYTES then break end
    else
      R('ZREM', key, id)
    end
  end
  local batch = groupOf(args.group)
  if batch and args.from + #ids == 0 then poolingOf(batch).heldUntil = nil end
  return object({ more = #ids > 0 }, { turns = array(turns) })
end

-- Takes the turns that are still as they were read, and gives their runs in the order of their indexes.
function ops.intend(args)
  local fields, taken = args.shipment, {}
  local key, batch = shipmentKey(fields.id), groupOf(fields.group)
  if shipmentOf(fields.id) then
    for index = 1, shipmentOf(fields.id).count do taken[index] = R('HGET', key, index - 1) or '' end
    return strings(taken)
  end
  if batch then poolingOf(batch).heldUntil = nil end
  for _, turn in ipairs(maySend(batch) and args.turns or {}) do
    local run = runOf(turn.id)
    if isPooled(run) and run.step == turn.step then
      R('ZREM', poolKey(run.agent, run.group), run.id)
      R('HSET', key, #taken, run.id)
      run.ticket.shipment, taken[#taken + 1] = fields.id, run.id
    end
  end
  if #taken > 0 then
    fields.token, fields.sender, fields.count, fields.generation = args.token, args.token, #taken, batch.generation
    fields.createdAt, fields.pollAt, fields.firstAsker = now, now, 0
    lookAgainAt(create(key, 'control', fields), now + args.leaseMs)
  end
  return strings(taken)
end

local function heldShipment(args)
  local shipment = shipmentOf(args.id)
  return shipment and shipment.token == args.token and shipment or nil
end

function ops.holdShipment(args)
  local shipment = heldShipment(args)
  if shipment then lookAgainAt(shipment, now + args.leaseMs) end
end

-- The id is a fact, so it is taken from a sender that has lost its hold too. False when the turns have been given up.
function ops.recordShipment(args)
  local shipment = shipmentOf(args.id)
  if not shipment or shipment.closing then return false end
  if shipment.batchId then return true end
  shipment.batchId, shipment.candidates, shipment.token, shipment.pollAt = args.batchId, nil, nil, now
  lookAgainAt(shipment, now)
  local batch = groupOf(shipment.group)
  local pooling = batch and poolingOf(batch) or {}
  pooling.refusals, pooling.limit = nil, pooling.limit and math.min(1e6, math.ceil(pooling.limit * 1.25))
  return true
end

function ops.releaseShipment(args)
  local shipment = heldShipment(args)
  if not shipment then return nil end
  shipment.token, shipment.pollAt, shipment.failures = nil, now + args.afterMs, args.failures
  shipment.candidates = args.candidates or shipment.candidates
  lookAgainAt(shipment, math.min(shipment.pollAt, now + ABANDON_CHECK_MS))
  local batch = args.halt and not shipment.abandoned and groupOf(shipment.group)
  if batch and not batch.finishedAt then pauseBatch(batch, 'account', args.halt) end
end

-- After a reply the row's clock stays stopped until its calls start, so that no paid reply times out in the queue.
local function answerTurn(run, answer, isSetback)
  R('HSET', P .. 'r:' .. run.id, 'reply', answer)
  run.replied = true
  if isSetback then startClock(run) end
  wake(run)
end

-- Payloads: an answer for each result. What was spent on a turn that nobody waits for is still the batch's cost.
function ops.deliver(args, payload)
  local shipment = shipmentOf(args.id)
  if not shipment then return nil end
  local batch = groupOf(shipment.group)
  for _, result in ipairs(args.results) do
    local run, answer = askerOf(shipment, result.index), payload()
    local wasOpen = R('HDEL', shipmentKey(args.id), result.index) == 1
    if run then
      run.ticket.spent = result.spent
      answerTurn(run, answer, result.isSetback)
    elseif wasOpen and batch and result.spent then
      chargeBatch(batch, shipment.generation, result.spent)
    end
  end
end

-- Gives the turns that are still open the closing's answer, or else their place in the pool. Says whether more are left.
function ops.closeShipment(args)
  local shipment = shipmentOf(args.id)
  -- Its sender knows of a refusal, whether or not it still has its hold.
  if not shipment or shipment.token ~= args.token and shipment.sender ~= args.token then return false end
  local batch = groupOf(shipment.group)
  if not shipment.closing then
    shipment.closing, shipment.closed = args.closing, 0
    local pooling = batch and poolingOf(batch) or {}
    pooling.limit = args.closing.limit or pooling.limit
    if args.closing.restMs then
      pooling.notBefore, pooling.refusals = now + args.closing.restMs, (pooling.refusals or 0) + 1
    end
  end
  local last = math.min(shipment.count, shipment.closed + TURNS_AT_ONCE)
  for index = shipment.closed, last - 1 do
    local run = askerOf(shipment, index)
    R('HDEL', shipmentKey(args.id), index)
    if run and shipment.closing.answer then
      answerTurn(run, shipment.closing.answer, true)
    elseif run then
      run.ticket.shipment = nil
      addToPool(run, run.ticket.grantedAt)
    end
  end
  shipment.closed = last
  if last < shipment.count then return true end
  if batch then unreserveShipment(batch, shipment.id) end
  R('ZREM', P .. 'shipments:' .. shipment.agent, args.id)
  drop(shipmentKey(args.id))
  return false
end
`;
