/**
 * What every operation stands on. Turnmill's own small records are JSON, decoded at most once a script and written
 * back at its end. Users' payloads are only ever strings here, because cjson would alter them.
 *
 * Keys, after the namespace's prefix. An id always comes last, so no id can reach another's key.
 *   r:<run>    hash: control, progress, settings, context, result
 *   m:<run>    list: the transcript's entries
 *   c:<run>    hash: for each call of the open turn, its control (<n>), its tool_use (u<n>) and its outcome (o<n>)
 *   n:<run>    list: messages that were sent to it and wait for their turn
 *   x:<run>    hash: whole outcomes, of which the transcript has excerpts
 *   g:<group>  hash: a batch's or a group's control     b:<group> list: its backlog     s:<group> set: its started runs
 *   f:<tool or model> <batch>  sorted set: failed calls by number     h:<batch> list: rows held for an outage
 *   i:<index>  sorted set: run ids by age               q:<queue>:…  BullMQ's own keys
 */
export const base: string = /* lua */ `
local P, R = KEYS[1], redis.call
local clock = R('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local ops, asked, requests = {}, {}, cjson.decode(ARGV[1])
for _, request in ipairs(requests) do asked[request.op] = true end

local records = {}

local function record(key, field, fresh)
  local fields = records[key]
  if not fields then
    fields = {}
    records[key] = fields
  end
  local held = fields[field]
  if not held then
    local text = R('HGET', key, field)
    if not text and not fresh then return nil end
    held = { text = text, value = text and cjson.decode(text) or fresh }
    fields[field] = held
  end
  return held.value
end

local function create(key, field, value)
  records[key] = records[key] or {}
  records[key][field] = { value = value }
  return value
end

local function drop(key)
  R('UNLINK', key)
  records[key] = nil
end

-- A full Redis refuses only a script's first write, and never a deletion. For the small writes that lead to more room.
local function writeEvenIfFull()
  R('DEL', P .. 'nothing')
end

-- The share of maxmemory in use. It is 0 where there is no limit, or INFO is not allowed.
local function memoryShare()
  local info = redis.pcall('INFO', 'memory')
  local limit = type(info) == 'string' and tonumber(string.match(info, '\\nmaxmemory:(%d+)')) or 0
  return limit > 0 and tonumber(string.match(info, '\\nused_memory:(%d+)')) / limit or 0
end

local SWEEP_AT_ONCE = 300

-- The members of a sorted set whose time has come.
local function due(list)
  return R('ZRANGEBYSCORE', P .. list, '-inf', now, 'LIMIT', 0, SWEEP_AT_ONCE)
end

local function isSame(a, b)
  if type(a) ~= 'table' or type(b) ~= 'table' then return a == b end
  for name, value in pairs(a) do if not isSame(value, b[name]) then return false end end
  for name in pairs(b) do if a[name] == nil then return false end end
  return true
end

-- A record that was only read may encode with its fields in another order.
local function hasChanged(held, text)
  return text ~= held.text and (#text ~= #(held.text or '') or not isSame(held.value, cjson.decode(held.text)))
end

-- What the operations have done is never left half stored, however full Redis is.
local function saveRecords()
  for key, fields in pairs(records) do
    for field, held in pairs(fields) do
      local text = cjson.encode(held.value)
      if hasChanged(held, text) and type(redis.pcall('HSET', key, field, text)) == 'table' then
        writeEvenIfFull()
        R('HSET', key, field, text)
      end
    end
  end
end

-- A token is "<inbox>:<number>", and each process listens on its own inbox. Notices are hints: one may be lost.
local notices = {}

local function inboxOf(token)
  return string.match(token, '^[^:]+')
end

local function notify(token, topic, kind, body)
  local inbox = inboxOf(token)
  notices[inbox] = notices[inbox] or {}
  table.insert(notices[inbox], token .. '\\t' .. topic .. '\\t' .. kind .. '\\t' .. (body or ''))
end

local function sendNotices()
  for inbox, lines in pairs(notices) do R('PUBLISH', P .. 'inbox:' .. inbox, table.concat(lines, '\\n')) end
end

local listening = {}

local function isListening(token)
  local inbox = inboxOf(token)
  if listening[inbox] == nil then listening[inbox] = R('PUBLISH', P .. 'inbox:' .. inbox, '') > 0 end
  return listening[inbox]
end

local MAX_NOTICE_BYTES = 65536

-- A JSON object of the fields of "own", which must have one, and of "raw", whose values are JSON already.
local function object(own, raw)
  local parts = { string.sub(cjson.encode(own), 1, -2) }
  for name, text in pairs(raw) do
    if text then
      parts[#parts + 1] = ',"' .. name .. '":'
      parts[#parts + 1] = text
    end
  end
  parts[#parts + 1] = '}'
  return table.concat(parts)
end

local function array(texts)
  return '[' .. table.concat(texts, ',') .. ']'
end

local function strings(values)
  return #values == 0 and '[]' or cjson.encode(values)
end
`;

/**
 * Runs a list of operations. Redis refuses only a script's first write when it is full, so that write is made here,
 * before any operation that needs room has begun.
 */
export const dispatch: string = /* lua */ `
local replies, cursor, room = {}, 1, nil
local function payload()
  cursor = cursor + 1
  return ARGV[cursor]
end

for _, request in ipairs(requests) do
  if request.grows then
    room = redis.pcall('INCR', P .. 'writes')
    break
  end
end
local isFull = type(room) == 'table'
-- As an error of the whole script, READONLY makes the client look for the new master.
if isFull and not string.find(room.err, 'OOM') then return room end

for index, request in ipairs(requests) do
  local last = cursor + request.payloads
  local ok, reply = false, room
  local mayRun = not (request.grows and isFull)
  if not mayRun and endsRun(request.op, request.args) then
    writeEvenIfFull()
    mayRun = true
  end
  if mayRun then ok, reply = pcall(ops[request.op], request.args, payload) end
  if not ok then
    reply = '!' .. (type(reply) == 'table' and reply.err or tostring(reply))
  elseif type(reply) ~= 'string' then
    reply = reply == nil and 'null' or cjson.encode(reply)
  end
  replies[index], cursor = reply, last
end
saveRecords()
sendNotices()
return replies
`;
