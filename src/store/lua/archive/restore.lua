-- Putting finished runs and batches into Redis.
local archive = require('lib/archive')
local groups = require('lib/groups')
local records = require('lib/records')
local runs = require('lib/runs')
local stubs = require('lib/stubs')
local ops = {}

local function list(batch, run)
  run.revision, batch.total = batch.revision, batch.total + 1
  exec('ZADD', keys.positions(batch.key), run.position, run.id)
  exec('ZREM', keys.intents(), 'run:' .. run.id)
  groups.tally(batch, run, 1)
end

local function insert(run)
  records.put(keys.run(run.id), 'control', run)
  runs.index(run)
  runs.reindex(run, 'status', nil, run.status)
  runs.reindex(run, 'error', nil, run.error and run.error.code)
end

-- Redis forgets an object once it is erased, so one that was read before the latest erasure may be gone.
local function isStale(args)
  return (tonumber(exec('HGET', keys.archive(), 'erasures')) or 0) ~= args.erasures
end

-- Gives the latest version. Redis was lost before it had erased the others, and a deletion would not know of them.
local function eraseEarlier(versions, item)
  for index = 2, #versions do
    archive.erase(versions[index], item)
  end
  return versions[1]
end

-- Makes a stub whole again. Args: id, version, and the parts for `stubs.fill`. Reply: { state }.
function ops.bringBack(args, payload)
  local run = records.run(args.id)
  local isSame = run and run.archived and run.copy == args.version
  if not (isSame and stubs.isStaged(args)) then return { state = 'changed' } end
  if groups.isCrowded() then return { state = 'crowded' } end
  stubs.fill(run, args, payload)
  -- In case whoever asked for it dies, or leaves it as it is.
  archive.note('run ' .. run.id, now + archive.SOON_MS)
  return { state = 'stored' }
end

-- Stores a whole finished run under a new id. Args: the parts for `stubs.fill`. Reply: { state }.
function ops.putRun(args, payload)
  local run, existing = cjson.decode(cjson.encode(args.control)), records.run(args.control.id)
  if not existing and not stubs.isStaged(args) then return { state = 'changed' } end
  local isWanted = not existing and not groups.isCrowded()
  if run.results and run.results ~= (existing and existing.results) then
    if not archive.keep(run.results, 'results ' .. run.id, isWanted) and isWanted then return { state = 'changed' } end
  end
  if not isWanted then return { state = existing and 'exists' or 'crowded' } end
  run.seq = exec('INCR', keys.seq())
  insert(run)
  stubs.fill(run, args, payload)
  archive.note('run ' .. run.id, now + archive.SOON_MS)
  return { state = 'stored' }
end

-- Makes the stub for an object. Args: control, versions, large, expiresAt, and the `erasures` before it was read.
-- Reply: { state }.
function ops.restoreRun(args)
  local run, item = args.control, 'run ' .. args.control.id
  if records.run(run.id) or archive.isDisowned(args.versions[1], item) then return { state = 'exists' } end
  if isStale(args) then return { state = 'stale' } end
  local deletedAt = run.group and exec('HGET', keys.archive(), 'deleted:' .. run.group)
  if deletedAt and run.createdAt <= tonumber(deletedAt) then
    archive.erase(eraseEarlier(args.versions, item), item)
    archive.erase(run.results, 'results ' .. run.id)
    return { state = 'deleted' }
  end
  if groups.isCrowded() then return { state = 'crowded' } end
  local batch = records.batch(run)
  if string.find(run.group or '', '^batch:') and not (batch and batch.storing == schema.RESTORING) then
    return { state = batch and 'exists' or 'no_batch' }
  end
  -- It keeps its place in the lists, unless a run that was submitted since has taken it.
  for status in pairs(schema.IS_FINAL) do
    if exec('ZCOUNT', keys.index('status:' .. status), run.seq, run.seq) > 0 then run.seq = exec('INCR', keys.seq()) end
  end
  if run.seq > (tonumber(exec('GET', keys.seq())) or 0) then exec('SET', keys.seq(), run.seq) end
  stubs.shrink(run, eraseEarlier(args.versions, item))
  run.large, run.awaited = batch and args.large or nil, nil
  insert(run)
  if args.expiresAt then exec('ZADD', keys.intents(), args.expiresAt, 'run:' .. run.id) end
  if batch and run.revision == batch.revision then list(batch, run) end
  return { state = 'stored' }
end

-- Makes a batch with no rows. Args: control, erasures, the `versions` by part, and the names of its other `fields`,
-- whose values are the payloads. Reply: { state }, which is "stored" if its rows are to be restored.
function ops.restoreBatch(args, payload)
  local batch = records.group(args.control.key)
  if batch and batch.storing == schema.RESTORED_IN_PART then batch.storing = schema.RESTORING end
  if batch then return { state = batch.storing == schema.RESTORING and 'stored' or 'exists' } end
  if archive.isDisowned(args.versions.batch[1], 'batch ' .. args.control.key) then return { state = 'exists' } end
  if isStale(args) then return { state = 'stale' } end
  batch = records.put(keys.group(args.control.key), 'control', args.control)
  groups.clearTotals(batch)
  batch.storing, batch.finishedAt, batch.paused, batch.rowsHash = schema.RESTORING, nil, nil, nil
  batch.idle, batch.blocked, batch.reservedUsd, batch.reservations = 0, {}, 0, 0
  exec('ZADD', keys.batches(), batch.createdAt, batch.key)
  if batch.trialOf then exec('ZADD', keys.trials(batch.trialOf), batch.createdAt, batch.key) end
  for _, field in ipairs(args.fields) do
    exec('HSET', keys.group(batch.key), field, payload())
  end
  for part, versions in pairs(args.versions) do
    exec('HSET', keys.copies(batch.key), part, eraseEarlier(versions, part .. ' ' .. batch.key))
  end
  return { state = 'stored' }
end

-- A page knows what has happened to a row since its object was written. Args: key, and `rows`, each with its id, rowId,
-- position and step. Payloads: each one's scores, or nothing.
function ops.restoreRows(args, payload)
  local batch = records.group(args.key)
  if not batch or batch.storing ~= schema.RESTORING then return end
  for _, row in ipairs(args.rows) do
    local run, scores = records.run(row.id), payload()
    if run and run.revision ~= batch.revision then
      run.rowId, run.position = row.rowId, row.position
      list(batch, run)
    end
    if run and run.step == row.step and scores ~= '' then exec('HSET', keys.run(run.id), 'scores', scores) end
  end
end

-- A batch that lacks rows stays like one whose submission was interrupted, so that submitting it again runs those.
-- Args: control, as it was archived. Reply: how many rows it lacks.
function ops.endRestoredBatch(args)
  local batch, archived = records.group(args.control.key), args.control
  if not batch or batch.storing ~= schema.RESTORING then return 0 end
  if batch.total < archived.total or archived.storing then
    batch.storing, batch.deliveredAt = schema.RESTORED_IN_PART, nil
    return math.max(1, archived.total - batch.total)
  end
  batch.storing, batch.rowsHash, batch.finishedAt = nil, archived.rowsHash, archived.finishedAt or now
  if batch.keepMs and batch.deliveredAt then
    exec('ZADD', keys.intents(), batch.deliveredAt + batch.keepMs, batch.key)
  end
  return 0
end

return ops
