/** How runs and batches come to be, and are reopened. */
export const submit: string = /* lua */ `
-- Payloads: the input entry, the settings and the context.
function ops.submit(args, payload)
  local run = runOf(args.run.id)
  if run then return { state = run.inputHash == args.run.inputHash and 'exists' or 'conflict' } end
  if isCrowded() then return { state = 'crowded' } end
  run = createRun(args.run, payload(), payload(), payload())
  offer(run, run.cap)
  return { state = 'created' }
end

local function keepBatch(batch)
  batch.deliveredAt = nil
  R('ZREM', P .. 'batchExpiry', batch.key)
end

function ops.retry(args)
  local run = runOf(args.id)
  if not run then return nil end
  if run.reopener == args.token then return { reopened = true } end
  if run.status ~= 'failed' and run.status ~= 'canceled' then return { status = run.status } end
  if run.parent then return { parent = run.parent } end
  local batch = batchOf(run)
  if batch and batch.expiring then return nil end
  if batch then
    tally(batch, run, -1)
    keepBatch(batch)
  end
  reopen(run)
  run.reopener = args.token
  offer(run)
  return { reopened = true }
end

local function checkTree(id)
  R('ZADD', P .. 'due', 'XX', 'LT', now, id)
  for _, child in ipairs(R('ZRANGE', P .. 'i:parent:' .. id, 0, -1)) do checkTree(child) end
end

local function resumeBatch(batch)
  batch.paused = nil
  for _, health in pairs(batch.health) do
    if health.down then health.since = now end
  end
  for _, id in ipairs(R('SMEMBERS', P .. 's:' .. batch.key)) do checkTree(id) end
  releaseHeldRows(batch)
end

local TOTALS = { 'costUsd', 'cutOffs', 'cutOffUsd', 'dearestUsd', 'unpriced', 'turns', 'toolErrors', 'inputTokens',
  'outputTokens', 'cacheReadTokens', 'cacheWriteTokens' }

-- Starts a new revision of a batch's list of rows. Nothing is admitted until it is sealed.
function ops.beginBatch(args, payload)
  local key = P .. 'g:' .. args.key
  local batch = groupOf(args.key)
  if batch and batch.storing == args.token then return batch end
  if (batch and batch.rev or 0) ~= args.rev or batch and batch.expiring then return nil end
  if not batch then
    batch = create(key, 'control', { key = args.key, createdAt = now, reservedUsd = 0, reservations = 0, keptFor = {},
      health = {} })
    R('ZADD', P .. 'batches', now, args.key)
  end
  if batch.generation ~= args.fields.generation then
    for _, name in ipairs(TOTALS) do batch[name] = 0 end
    batch.budget = nil
  end
  -- Its pooled turns are not to wait out a refusal before they change lanes.
  if batch.economy ~= args.fields.economy then batch.pooling = nil end
  for name, value in pairs(args.fields) do batch[name] = value end
  batch.rev, batch.storing, batch.finishedAt = args.rev + 1, args.token, nil
  batch.total, batch.succeeded, batch.failed, batch.canceled, batch.causes = 0, 0, 0, 0, {}
  keepBatch(batch)
  R('HSET', key, 'columns', payload())
  for _, kind in ipairs({ 'b:', 'h:', 'rows:' }) do drop(P .. kind .. args.key) end
  return batch
end

-- Payloads: three for each row, as for submit.
function ops.addRows(args, payload)
  local batch = groupOf(args.key)
  if not batch or batch.storing ~= args.token then return { state = 'superseded' } end
  if isCrowded() then return { state = 'crowded' } end
  for _, row in ipairs(args.rows) do
    local input, settings, context = payload(), payload(), payload()
    local run = runOf(row.id)
    -- Its columns may be spelled otherwise now.
    if run and context ~= '' then R('HSET', P .. 'r:' .. run.id, 'context', context) end
    run = run or createRun({ id = row.id, agent = batch.agent, group = batch.key }, input, settings, context)
    if run.rev ~= batch.rev then
      run.rev, run.rowId, batch.total = batch.rev, row.rowId, batch.total + 1
      R('RPUSH', P .. 'rows:' .. batch.key, run.id)
      local isRedone = FINAL[run.status] and run.status ~= 'succeeded' and (args.redo or run.displaced)
      local isOutdated = run.startedAt and run.identity ~= batch.identity
      if isOutdated and (isRedone or not run.origin) then
        reopen(run, true)
        run.outage, run.failedTools = nil, nil
      elseif isRedone then
        reopen(run)
      end
      if FINAL[run.status] then
        tally(batch, run, 1)
      elseif not run.origin then
        run.economy, run.identity, run.displaced = batch.economy or nil, batch.identity, nil
        R('RPUSH', P .. 'b:' .. batch.key, run.id)
      end
    end
  end
  return { state = 'stored' }
end

-- Gives the started runs whose rows are gone from the list, or that began under another agent, for the caller to cancel.
function ops.displacedRows(args)
  local batch, ids = groupOf(args.key), {}
  for _, id in ipairs(R('SMEMBERS', P .. 's:' .. args.key)) do
    local run = runOf(id)
    if run.identity ~= batch.identity or args.unlisted and run.rev ~= batch.rev then
      run.displaced, ids[#ids + 1] = true, id
    end
  end
  return strings(ids)
end

function ops.startedRows(args)
  return strings(R('SMEMBERS', P .. 's:' .. args.key))
end

-- Deletes, a page at a time, the runs that never started and are no longer listed. Gives the next page's cursor.
function ops.pruneRows(args)
  local batch = groupOf(args.key)
  local page = R('ZRANGEBYSCORE', P .. 'i:group:' .. args.key, '(' .. args.after, '+inf', 'WITHSCORES', 'LIMIT', 0, 500)
  for index = 1, #page, 2 do
    local run = runOf(page[index])
    if batch.storing == args.token and run.rev ~= batch.rev and not run.startedAt and not run.origin then deleteRun(run) end
  end
  return tonumber(page[#page])
end

function ops.sealBatch(args)
  local batch = groupOf(args.key)
  if not batch or batch.rev ~= args.rev then return nil end
  if batch.storing then
    batch.storing, batch.rowsHash = nil, args.rowsHash
    resumeBatch(batch)
    noteIfComplete(batch)
  end
  return batch
end

function ops.steerBatch(args)
  local batch = groupOf(args.key)
  if not batch then return nil end
  writeEvenIfFull()
  batch.budget, batch.cap = args.budget or batch.budget, args.cap or batch.cap
  if args.pause and not batch.finishedAt then batch.paused = args.pause end
  if args.resume then resumeBatch(batch) end
  if args.delivered == batch.rev and batch.finishedAt then
    batch.deliveredAt = batch.deliveredAt or now
    R('ZADD', P .. 'batchExpiry', batch.deliveredAt + batch.keepMs, batch.key)
  end
  return batch
end

-- What a batch remembers besides its runs: the files that it has written, and those that it has uploaded.
function ops.batchNote(args)
  local key = P .. 'g:' .. args.key
  writeEvenIfFull()
  if args.value and groupOf(args.key) then R('HSET', key, 'note:' .. args.name, args.value) end
  return { value = R('HGET', key, 'note:' .. args.name) or nil }
end
`;
