/** A batch's money: what it has spent, and what it holds back for calls whose cost is not known yet, or never will be. */
export const budget: string = /* lua */ `
local function reserve(batch, usd, count)
  batch.reservations = batch.reservations + count
  batch.reservedUsd = batch.reservations > 0 and batch.reservedUsd + usd or 0
end

-- A call from before a fresh start is not the batch's. A kill cuts off hundreds of calls at once, and their worst cases
-- together would use up most budgets, so each counts as the dearest call so far.
local function chargeBatch(batch, generation, spent)
  if generation and generation ~= batch.generation then return end
  for name, amount in pairs(spent) do
    if name == 'cutOffUsd' and batch.dearestUsd > 0 then amount = math.min(amount, batch.dearestUsd) end
    batch[name] = batch[name] + amount
  end
  if (spent.turns or 0) > 0 then batch.dearestUsd = math.max(batch.dearestUsd, spent.costUsd or 0) end
end

-- It was asked for before the batch had a budget, so the run must ask again.
local function lacksWorstCase(run)
  return not run.ticket.worstUsd and (batchOf(run) or {}).budget
end

local function hasRoom(batch, worstUsd)
  return not batch.budget or batch.costUsd + batch.cutOffUsd + batch.reservedUsd + (worstUsd or 0) <= batch.budget
end

-- Pauses the batch when no call under way could make room.
local function affords(batch, worstUsd)
  if hasRoom(batch, worstUsd) then return true end
  if batch.reservations > 0 then return false end
  local cutOff = batch.cutOffUsd > 0 and string.format(', calls that were cut off may have cost $%.4f more', batch.cutOffUsd) or ''
  pauseBatch(batch, 'budget', string.format('It has spent $%.4f of its $%g%s, and the next call could cost $%.4f.',
    batch.costUsd, batch.budget, cutOff, worstUsd))
  return false
end

-- A turn that has left in a Message Batch may be billed after its row has stopped waiting, so that keeps its reservation.
local function unreserve(batch, ticket, isAnswered)
  local usd = ticket.worstUsd or 0
  if not ticket.shipment or isAnswered or usd == 0 or ticket.generation ~= batch.generation then return reserve(batch, -usd, -1) end
  local kept = batch.keptFor[ticket.shipment] or { usd = 0, count = 0 }
  batch.keptFor[ticket.shipment] = { usd = kept.usd + usd, count = kept.count + 1 }
end

local function unreserveShipment(batch, id)
  local kept = batch.keptFor[id]
  if kept then reserve(batch, -kept.usd, -kept.count) end
  batch.keptFor[id] = nil
end
`;
