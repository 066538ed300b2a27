-- Notices are hints, and any may be lost. A token is "<inbox>:<number>", and each process listens on its own inbox.
local notices = { MAX_BYTES = 65536 }
local lines = {}

function notices.inboxOf(token)
  return string.match(token, '^[^:]+')
end

-- A list as the body becomes a JSON array. Lua hashes each string that it makes, so the parts are joined only once.
function notices.send(token, topic, kind, body)
  -- Here a missing part fails one operation. In the join it would fail the whole script.
  for index = 1, type(body) == 'table' and #body or 0 do
    if not body[index] then error('A part of a notice is missing.') end
  end
  local inbox = notices.inboxOf(token)
  if (kind == 'wake' or kind == 'passed') and inbox == sent.inbox then inbox = 'reply' end
  local parts = lines[inbox] or {}
  local count = #parts + 1
  lines[inbox], parts[count] = parts, (count > 1 and '\n' or '') .. token .. '\t' .. topic .. '\t' .. kind .. '\t'
  if type(body) ~= 'table' then return table.insert(parts, body or '') end
  for index, json in ipairs(body) do
    parts[count + 1], parts[count + 2], count = index == 1 and '[' or ',', json, count + 2
  end
  parts[count + 1] = ']'
end

-- To a run's watchers or viewers.
function notices.tell(run, role, kind, body)
  if not run[role] then return end
  for token, lapses in pairs(run[role]) do
    if lapses < now then
      run[role][token] = nil
    else
      notices.send(token, run.id, kind, body)
    end
  end
end

-- Gives the wake-ups and passed calls of the script's own sender, which reach it sooner in the reply.
function notices.publish()
  local own = lines.reply and table.concat(lines.reply)
  lines.reply = nil
  for inbox, list in pairs(lines) do
    exec('PUBLISH', prefix .. 'inbox:' .. inbox, table.concat(list))
  end
  return own
end

return notices
