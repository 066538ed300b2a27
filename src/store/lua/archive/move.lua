-- Moving to the archive: an item is claimed, its object is written, and only then does anything leave Redis.
local archive = require('lib/archive')
local groups = require('lib/groups')
local records = require('lib/records')
local stubs = require('lib/stubs')
local ops = {}

local SCANNED_AT_ONCE = 200
local CLAIMED_BYTES = 4000000
local SHORT_OF_MEMORY_ABOVE = 0.5
local LONGEST_PAUSE_MS = 7 * 24 * 3600 * 1000

local function noteIfFinished(id)
  local run = records.peek(id)
  if run.finishedAt and not run.archived then archive.noteRun(run, records.batch(run)) end
end

-- Finds the runs that finished before there was an archive, no faster than they are moved.
local function scan()
  local after = exec('HGET', keys.archive(), 'scanned')
  if not after or exec('ZCOUNT', keys.toArchive(), '-inf', archive.AFTER_THOSE) > SCANNED_AT_ONCE then return false end
  local upTo = '+inf'
  for status, isFinal in pairs(schema.IS_FINAL) do
    local index = keys.index('status:' .. status)
    local ids = isFinal and exec('ZRANGEBYSCORE', index, '(' .. after, upTo, 'LIMIT', 0, SCANNED_AT_ONCE) or {}
    for _, id in ipairs(ids) do
      guard(id, noteIfFinished, id)
    end
    if #ids == SCANNED_AT_ONCE then upTo = exec('ZSCORE', index, ids[#ids]) end
  end
  if upTo ~= '+inf' then exec('HSET', keys.archive(), 'scanned', upTo) end
  if upTo == '+inf' then exec('HDEL', keys.archive(), 'scanned') end
  return upTo ~= '+inf'
end

-- The score up to which items are due.
local function dueUpTo(idleMs)
  return math.max(archive.AFTER_THOSE, groups.memoryShare() > SHORT_OF_MEMORY_ABOVE and now or now - idleMs)
end

-- The item is due again after any pause, behind the others that are, so one that always fails does not stop them. A
-- client or a worker that is leaving does not know the idle time of whoever tries next, so its score needs none.
local function giveUp(object, idleMs, pauseMs)
  local version, item = string.match(object, '^(%S+) (.*)$')
  archive.keep(version, item, false)
  archive.note(item, idleMs and idleMs >= 0 and dueUpTo(idleMs) + (pauseMs or 0) or archive.AFTER_THOSE)
  if not string.find(item, '^run ') then exec('SADD', keys.givenUp(), item) end
end

-- A writer that was only paused may write its object after that was erased, and die before it says so. So the object is
-- erased again whenever its age has doubled.
local function eraseAgainLater(object)
  local age = now - tonumber(string.match(object, '^%d+'))
  exec('SADD', keys.toErase(), object)
  if age > LONGEST_PAUSE_MS then return exec('ZREM', keys.lapsedDrafts(), object) end
  exec('ZADD', keys.lapsedDrafts(), now + math.max(age, archive.SOON_MS), object)
end

-- Its size and its batch, or nothing if the item is not to be written now. What holds it back notes it again later.
local function sizeOf(item, isForDeletion)
  local part, id = string.match(item, '^(%S+) (.*)$')
  if part == 'results' then return nil end
  if part ~= 'run' then
    local batch = records.group(id)
    exec('HDEL', keys.unpaged(id), item)
    if not batch or batch.deleting or batch.storing and not isForDeletion then return nil end
    return CLAIMED_BYTES / 4, batch
  end
  local run = records.peek(id)
  if not run or not run.finishedAt or run.archived or run.hooks or run.deleting then return nil end
  -- A sub-agent of it is still being stopped.
  if next(run.waits) then return archive.note(item, now + archive.SOON_MS) end
  return run.bytes, records.batch(run)
end

-- Args: count, leaseMs, and `idleMs`, without which it takes only what a deletion calls for.
-- Reply: { drafts, erase, more }: the objects to write, those to erase, and whether to ask again at once.
function ops.claimArchiving(args)
  for _, object in ipairs(exec('ZRANGEBYSCORE', keys.drafts(), 0, now, 'LIMIT', 0, SCANNED_AT_ONCE)) do
    giveUp(object, args.idleMs)
    eraseAgainLater(object)
  end
  for _, object in ipairs(exec('ZRANGEBYSCORE', keys.lapsedDrafts(), 0, now, 'LIMIT', 0, SCANNED_AT_ONCE)) do
    eraseAgainLater(object)
  end
  local more, latest, drafts, bytes = false, archive.FOR_A_DELETION, {}, 0
  if args.idleMs then
    more = scan()
    if exec('EXISTS', keys.toArchive()) == 1 then latest = dueUpTo(args.idleMs) end
  end
  local due = exec('ZRANGEBYSCORE', keys.toArchive(), '-inf', latest, 'WITHSCORES', 'LIMIT', 0, args.count)
  local function claim(item, score)
    local size, batch = sizeOf(item, exec('SREM', keys.givenUp(), item) == 1 or score == archive.FOR_A_DELETION)
    if not size then return end
    drafts[#drafts + 1], bytes = archive.draft(item, args.leaseMs) .. ' ' .. item, bytes + size
    -- The last rows of a batch are followed by its last pages, and those by its own object.
    more = more or args.idleMs and batch and batch.finishedAt and true or false
  end
  for index = 1, #due, 2 do
    if bytes >= CLAIMED_BYTES then break end
    exec('ZREM', keys.toArchive(), due[index])
    guard(due[index], claim, due[index], tonumber(due[index + 1]))
  end
  local erase = exec('SRANDMEMBER', keys.toErase(), SCANNED_AT_ONCE)
  more = more or bytes >= CLAIMED_BYTES or #due == 2 * args.count or #erase == SCANNED_AT_ONCE
  return { drafts = drafts[1] and drafts, erase = erase[1] and erase, more = more }
end

-- For an object that could not be written. Args: object, idleMs, pauseMs.
function ops.giveUpDraft(args)
  if exec('ZSCORE', keys.drafts(), args.object) then giveUp(args.object, args.idleMs, args.pauseMs) end
end

-- Args: id, version, the `seq`, `step` and `copy` that the run had when it was read, and whether it is too `large` for
-- a page. With another copy it has left Redis and come back since, and may have been read in part.
-- The payload is the calls that its page is to hold, or nothing.
function ops.evict(args, payload)
  local run, item = records.run(args.id), 'run ' .. args.id
  if run and run.copy == args.version then return end
  local isSame = run and run.seq == args.seq and run.step == args.step and run.copy == args.copy
  if not archive.keep(args.version, item, isSame and run.finishedAt and not run.archived) then return end
  local batch = records.batch(run)
  local isListed = batch and run.revision == batch.revision
  archive.erase(run.copy, item)
  run.large = batch and args.large or nil
  stubs.evict(run, args.version, isListed and not args.large, payload())
  if isListed then archive.noteRow(batch, run) end
end

-- Makes an object the batch's copy of a part. Args: key, part, version, the batch's `createdAt` and `revision` when it
-- was read, and for a page `rows`, the step of each run whose payloads it holds.
function ops.keepBatchPart(args)
  local batch, item = records.group(args.key), args.part .. ' ' .. args.key
  local current = exec('HGET', keys.copies(args.key), args.part)
  if current == args.version then return end
  local exists = batch and not batch.deleting and batch.createdAt == args.createdAt
  if exists and batch.revision ~= args.revision then archive.note(item, archive.FOR_A_DELETION) end
  local isLatest = exists and batch.revision == args.revision and args.version > (current or '')
  if not archive.keep(args.version, item, isLatest) then return end
  archive.erase(current, item)
  exec('HSET', keys.copies(args.key), args.part, args.version)
  if not args.rows then return end
  for id, step in pairs(args.rows) do
    local run = records.peek(id)
    if run and run.archived and run.step == step then stubs.dropPayloads(run) end
  end
  archive.note('batch ' .. args.key, batch.finishedAt and archive.AT_ONCE or now)
end

-- The folder for a run's large results is on record before any is written. With `written`, the version that one went
-- to, it is erased if the run has been deleted meanwhile. Args: id, written. Reply: the version, or null.
function ops.resultsFolder(args)
  local run, item = records.run(args.id), 'results ' .. args.id
  if args.written and args.written ~= (run and run.results) then return archive.erase(args.written, item) end
  if not run or run.finishedAt then return nil end
  if not run.results then
    run.results = archive.draft(item, 0)
    archive.keep(run.results, item, true)
  end
  return cjson.encode(run.results)
end

-- Args: item, leaseMs. Reply: the version.
function ops.beginDraft(args)
  return cjson.encode(archive.draft(args.item, args.leaseMs))
end

return ops
