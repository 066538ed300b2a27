/** A batch's money: what it has spent, and what it holds back for calls whose cost is not known yet, or never will be. */
export const budget: string = /* lua */ `
function reserve(batch, usd, count)
  batch.reservations = batch.reservations + count
  batch.reservedUsd = batch.reservations > 0 and batch.reservedUsd + usd or 0
end

function addToAccount(account, spent)
  for name, amount in pairs(spent) do account[name] = (account[name] or 0) + amount end
  if (spent.turns or 0) > 0 then account.dearestUsd = math.max(account.dearestUsd or 0, spent.costUsd or 0) end
end

-- A call from before a fresh start is not the batch's.
function chargeBatch(batch, generation, spent)
  if generation and generation ~= batch.generation then return end
  addToAccount(batch, spent)
  if spent.cutOffs then batch.awaitsReply = true elseif (spent.turns or 0) > 0 then batch.awaitsReply = nil end
end

-- As cutOffCost in core/run.ts.
local function cutOffCost(batch)
  return math.min(batch.cutOffUsd, batch.cutOffs * batch.dearestUsd)
end

function isOverBudget(batch)
  return batch.budget and batch.costUsd + cutOffCost(batch) + batch.reservedUsd > batch.budget
end

-- Until a reply shows what such calls cost, those that were cut off count as their worst case for all but one call.
function hasRoom(batch, worstUsd)
  if not batch.budget then return true end
  local cutOffUsd = batch.awaitsReply and batch.reservations > 0 and batch.cutOffUsd or cutOffCost(batch)
  return batch.costUsd + cutOffUsd + batch.reservedUsd + (worstUsd or 0) <= batch.budget
end

-- Pauses the batch when no call under way could make room.
function affords(batch, worstUsd)
  if hasRoom(batch, worstUsd) then return true end
  if batch.reservations > 0 then return false end
  local lostUsd = cutOffCost(batch)
  local cutOff = lostUsd > 0 and string.format(', calls that were cut off may have cost $%.4f more', lostUsd) or ''
  pauseBatch(batch, 'budget', string.format('It has spent $%.4f of its $%g%s, and the next call could cost $%.4f.',
    batch.costUsd, batch.budget, cutOff, worstUsd))
  return false
end

-- A turn that has left in a Message Batch may be billed after its row has stopped waiting, so that keeps its reservation.
function unreserve(batch, ticket, isAnswered)
  local usd = ticket.worstUsd or 0
  if not ticket.shipment or isAnswered or usd == 0 or ticket.generation ~= batch.generation then return reserve(batch, -usd, -1) end
  local kept = batch.keptFor[ticket.shipment] or { usd = 0, count = 0 }
  batch.keptFor[ticket.shipment] = { usd = kept.usd + usd, count = kept.count + 1 }
end

function unreserveShipment(batch, id)
  local kept = batch.keptFor[id]
  if kept then reserve(batch, -kept.usd, -kept.count) end
  batch.keptFor[id] = nil
end
`;
