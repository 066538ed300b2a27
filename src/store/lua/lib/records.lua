-- Turnmill's own small records are JSON, decoded at most once a script and written back at its end. Users' payloads
-- are only ever strings here, because cjson would alter them.
local packing = require('lib/packing')
local records = {}
local values, texts, touched = {}, {}, {}
local MOST_ARGUMENTS = 1000

-- `value` is a record, or a text that is to be written with the hash's records, in one command.
function records.put(hash, field, value)
  if not values[hash] then
    values[hash], texts[hash] = {}, {}
  end
  values[hash][field] = value
  return value
end

local function decode(text)
  local value = cjson.decode(text)
  return value[1] and packing.unpack(value) or value
end

function records.get(hash, field)
  local known = values[hash]
  if known and known[field] then return known[field] end
  local text = exec('HGET', hash, field)
  if not text then return nil end
  local value = records.put(hash, field, decode(text))
  texts[hash][field] = text
  return value
end

-- For fields whose texts may have been put by this script.
function records.texts(hash, fields)
  local known, found, stored = values[hash] or {}, {}, nil
  for index, field in ipairs(fields) do
    stored = stored or not known[field] and exec('HMGET', hash, unpack(fields))
    found[index] = known[field] or stored[index]
  end
  return found
end

function records.drop(hash)
  exec('UNLINK', hash)
  values[hash] = nil
end

function records.save()
  local changed = {}
  for hash, fields in pairs(values) do
    local count = 0
    for field, value in pairs(fields) do
      local text = type(value) == 'string' and value or cjson.encode(value.archived and packing.pack(value) or value)
      if text ~= texts[hash][field] then
        changed[count + 1], changed[count + 2], count = field, text, count + 2
      end
    end
    for from = 1, count, MOST_ARGUMENTS do
      exec('HSET', hash, unpack(changed, from, math.min(count, from + MOST_ARGUMENTS - 1)))
    end
  end
end

-- A run or a call that an operation has touched has its wait worked out again afterwards.
function records.touch(record, run)
  if record then touched[record] = run end
  return record
end

function records.areTouched()
  return next(touched) ~= nil
end

function records.takeTouched()
  local taken = touched
  touched = {}
  return taken
end

function records.run(id)
  local run = id and records.get(keys.run(id), 'control') or nil
  return records.touch(run, run)
end

-- For a look at many runs. What it gives must not be changed, because it is not written back.
function records.peek(id)
  local hash = keys.run(id)
  local run = values[hash] and values[hash].control
  local text = not run and exec('HGET', hash, 'control')
  return text and decode(text) or run
end

function records.parent(run)
  return run.parent and records.get(keys.run(run.parent), 'control')
end

-- Gives the call only while it has no outcome, and if `id` is given, only if it is that call.
function records.call(run, index, id)
  local call = run and index and index < run.calls and records.get(keys.calls(run.id), 'control:' .. index)
  return call and not call.done and call.id == (id or call.id) and records.touch(call, run) or nil
end

function records.group(name)
  return name and records.get(keys.group(name), 'control')
end

function records.batch(run)
  local batch = run.group and records.group(run.group)
  return batch and batch.revision and batch or nil
end

return records
