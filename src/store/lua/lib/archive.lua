-- What the archive is owed. An item is `run ID`, `results ID`, `batch KEY` or `rows-N KEY`, and one of its objects is
-- `VERSION ITEM`. Nothing is noted in a namespace that has no archive.
local archive = { AT_ONCE = 0, AFTER_THOSE = 1, FOR_A_DELETION = -1, SOON_MS = 1000 }

local exists

-- `score` is the time of the change, for an item that may wait until it is idle.
function archive.note(item, score)
  if exists == nil then exists = exec('HEXISTS', keys.archive(), 'id') == 1 end
  if exists then exec('ZADD', keys.toArchive(), 'LT', score, item) end
end

function archive.erase(version, item)
  if version then exec('SADD', keys.toErase(), version .. ' ' .. item) end
end

-- Only a run that can be sent a message is worth keeping for a while. The others go between AT_ONCE and AFTER_THOSE,
-- the oldest first, so that one page is whole before the next is begun.
function archive.noteRun(run, batch)
  archive.note('run ' .. run.id, (batch or run.parent) and run.seq / 2 ^ 53 or run.finishedAt)
end

local function pageOf(run)
  return 'rows-' .. math.floor((run.position - 1) / schema.PAGE_ROWS) .. ' ' .. run.group
end

-- For an archived row whose line has changed. A page is written when it is likely to be whole, and not for each row.
function archive.noteRow(batch, run)
  local page = pageOf(run)
  local isWhole = exec('HINCRBY', keys.unpaged(batch.key), page, 1) >= schema.PAGE_ROWS
  archive.note(page, isWhole and archive.AT_ONCE or now + archive.SOON_MS)
  if not batch.finishedAt then return end
  if exec('ZCOUNT', keys.toArchive(), '(0', archive.AFTER_THOSE) >= schema.PAGE_ROWS then return end
  for _, item in ipairs(exec('HKEYS', keys.unpaged(batch.key))) do
    archive.note(item, archive.AT_ONCE)
  end
end

-- The objects that a batch has, as versions by item.
local function copiesOf(batch)
  local stored, copies = exec('HGETALL', keys.copies(batch.key)), {}
  for index = 1, #stored, 2 do
    copies[stored[index] .. ' ' .. batch.key] = stored[index + 1]
  end
  return copies
end

-- A new list of rows may have moved any of them to another page.
function archive.noteRevision(batch)
  for item in pairs(copiesOf(batch)) do
    archive.note(item, archive.AT_ONCE)
  end
  for position = 1, batch.revision > 1 and batch.total or 0, schema.PAGE_ROWS do
    archive.note(pageOf({ position = position, group = batch.key }), archive.AT_ONCE)
  end
end

function archive.forgetRun(run, batch)
  archive.erase(run.copy, 'run ' .. run.id)
  archive.erase(run.results, 'results ' .. run.id)
  if not (batch and run.position) or batch.deleting then return end
  archive.note(pageOf(run), archive.FOR_A_DELETION)
  archive.note('batch ' .. batch.key, archive.FOR_A_DELETION)
end

local function uploadsOf(name)
  local uploads = {}
  for _, field in ipairs(exec('HKEYS', keys.group(name))) do
    if string.find(field, '^note:uploaded:') then uploads[exec('HGET', keys.group(name), field)] = true end
  end
  return uploads
end

-- An adopted row refers to another batch's upload, so an upload goes with the last batch of its family that has it.
local function abandonUploads(batch)
  local uploads, full = uploadsOf(batch.key), batch.trialOf or batch.key
  if not next(uploads) then return end
  for _, name in ipairs({ full, unpack(exec('ZRANGE', keys.trials(full), 0, -1)) }) do
    for upload in pairs(name ~= batch.key and uploadsOf(name) or {}) do
      uploads[upload] = nil
    end
  end
  for upload in pairs(uploads) do
    exec('SADD', keys.uploads(), upload .. (batch.tenant and ' ' .. batch.tenant or ''))
  end
end

function archive.forgetBatch(batch)
  for item, version in pairs(copiesOf(batch)) do
    archive.erase(version, item)
  end
  local items = { 'batch ' .. batch.key, unpack(exec('HKEYS', keys.unpaged(batch.key))) }
  exec('ZREM', keys.toArchive(), unpack(items))
  exec('SREM', keys.givenUp(), unpack(items))
  exec('UNLINK', keys.copies(batch.key), keys.unpaged(batch.key))
  abandonUploads(batch)
end

-- Gives out the version for one write. Unless the writer keeps it in time, the object is erased.
function archive.draft(item, leaseMs)
  local version = string.format('%d-%04d', now, exec('HINCRBY', keys.archive(), 'writes', 1) % 10000)
  exec('ZADD', keys.drafts(), now + leaseMs, version .. ' ' .. item)
  return version
end

-- True if the object may be used: it was still a draft, so nobody has been told to erase it. Otherwise it is erased.
function archive.keep(version, item, isWanted)
  local isKept = exec('ZREM', keys.drafts(), version .. ' ' .. item) == 1 and isWanted
  if not isKept then
    exec('ZREM', keys.lapsedDrafts(), version .. ' ' .. item)
    archive.erase(version, item)
  end
  return isKept
end

-- True for an object that Redis knows of, and that no run or batch names.
function archive.isDisowned(version, item)
  local object = version .. ' ' .. item
  return exec('SISMEMBER', keys.toErase(), object) == 1
    or exec('ZSCORE', keys.drafts(), object)
    or exec('ZSCORE', keys.lapsedDrafts(), object)
end

return archive
