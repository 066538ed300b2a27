/** Counts are kept in steps of each of these lengths, the finest first, so that no window takes many reads. */
export const RESOLUTIONS = [
  { stepMinutes: 1, keptMinutes: 120 },
  { stepMinutes: 10, keptMinutes: 24 * 60 },
] as const;

/** The fleet's counters: since the start, and for each recent step. */
export const stats: string = /* lua */ `
local KEPT_MINUTES = { ${RESOLUTIONS.map(({ stepMinutes, keptMinutes }) => `[${stepMinutes}] = ${keptMinutes}`).join(', ')} }

local function stepKey(stepMinutes, step) return P .. 'stats:' .. stepMinutes .. ':' .. step end

function ops.addStats(args)
  local worker = inboxOf(args.token)
  if R('GETSET', P .. 'counted:' .. worker, args.token) == args.token then return nil end
  R('PEXPIRE', P .. 'counted:' .. worker, 60000)
  for field, amount in pairs(args.fields) do R('HINCRBYFLOAT', P .. 'stats', field, amount) end
  for stepMinutes, keptMinutes in pairs(KEPT_MINUTES) do
    local key = stepKey(stepMinutes, math.floor(now / 60000 / stepMinutes))
    for field, amount in pairs(args.fields) do R('HINCRBYFLOAT', key, field, amount) end
    R('EXPIRE', key, 60 * (keptMinutes + stepMinutes))
  end
end

-- The steps that are named, or else the totals. Each is a list of fields and their values.
function ops.readStats(args)
  if not args.steps then return array({ strings(R('HGETALL', P .. 'stats')) }) end
  local found = {}
  for index, step in ipairs(args.steps) do found[index] = strings(R('HGETALL', stepKey(args.stepMinutes, step))) end
  return array(found)
end
`;
