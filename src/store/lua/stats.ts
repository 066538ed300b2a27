/** The fleet's counters: since the start, and for each minute of the last day. */
export const stats: string = /* lua */ `
local KEPT_MINUTES = 24 * 60

function ops.addStats(args)
  local worker = string.match(args.token, '^[^:]+')
  if R('GETSET', P .. 'counted:' .. worker, args.token) == args.token then return nil end
  R('PEXPIRE', P .. 'counted:' .. worker, 60000)
  local minute = P .. 'stats:' .. math.floor(now / 60000)
  for field, amount in pairs(args.fields) do
    R('HINCRBYFLOAT', P .. 'stats', field, amount)
    R('HINCRBYFLOAT', minute, field, amount)
  end
  R('EXPIRE', minute, 60 * (KEPT_MINUTES + 1))
end

-- The minutes that are named, or else the totals. Each is a list of fields and their values.
function ops.readStats(args)
  if not args.minutes then return array({ strings(R('HGETALL', P .. 'stats')) }) end
  local found = {}
  for index, minute in ipairs(args.minutes) do found[index] = strings(R('HGETALL', P .. 'stats:' .. minute)) end
  return array(found)
end
`;
