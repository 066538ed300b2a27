/** The gates that people and outside systems open: approvals and deferred calls. */
export const gates: string = /* lua */ `
local function callWithId(run, id)
  for index = 0, run.calls - 1 do
    local call = pendingCall(run, index)
    if call and call.id == id then return index, call end
  end
end

local REMEMBERED_DECIDERS = 20

-- A command that is sent again gets the same answer, also when others have decided other calls in between.
local function hasDecided(run, token)
  for _, decider in ipairs(run.deciders or {}) do
    if decider == token then return true end
  end
end

local function noteDecider(run, token)
  run.deciders = run.deciders or {}
  table.insert(run.deciders, 1, token)
  run.deciders[REMEMBERED_DECIDERS + 1] = nil
end

function ops.decide(args)
  local run = runOf(args.id)
  if not run then return false end
  if hasDecided(run, args.token) then return true end
  local index, call = callWithId(run, args.callId)
  if not call or call.gate ~= 'approval' or run.stop then return false end
  -- With no worker alive, no sweeper has seen it expire.
  if call.deadline <= now then
    failCall(run, index, call, 'unapproved')
    return false
  end
  noteDecider(run, args.token)
  call.approval, args.approval.at = args.approval, now
  if args.approval.approved then
    call.queuedAt, run.changedAt = now, now
    setGate(run, index, call, 'queue')
    noteIdleness(run)
    checkAt(run, now + CHECK_MS)
    tell(run, 'viewers', 'changed')
  else
    failCall(run, index, call, 'denied')
  end
  return true
end

-- It may come while the tool is still running, which then goes on and has its own outcome ignored.
function ops.complete(args, payload)
  local run = runOf(args.id)
  if not run then return false end
  if hasDecided(run, args.token) then return true end
  local index, call = callWithId(run, args.callId)
  if not call or call.gate == 'approval' then return false end
  noteDecider(run, args.token)
  if call.job and not call.token then discardJob(toolQueue(call), call.job) end
  recordOutcome(run, index, call, payload())
  wakeIfAnswered(run)
  return true
end

local function describeApproval(run, index)
  local call = pendingCall(run, index)
  local facts = { runId = run.id, agent = run.agent, group = run.group, rowId = run.rowId, askedAt = call.askedAt,
    expiresAt = call.deadline }
  return object(facts, { call = R('HGET', P .. 'c:' .. run.id, 'u' .. index) })
end

local function approvalsUnder(run, found)
  for index = 0, (run and run.calls or 0) - 1 do
    local call = pendingCall(run, index)
    if call and call.gate == 'approval' then found[#found + 1] = describeApproval(run, index) end
    if call and call.child then approvalsUnder(runOf(call.child), found) end
  end
  return found
end

-- Those of a run and its sub-agents, of a batch, or of the namespace.
function ops.approvals(args)
  if args.id then return array(approvalsUnder(runOf(args.id), {})) end
  local found = {}
  for position, member in ipairs(R('ZRANGE', P .. 'approvals' .. (args.group and ':' .. args.group or ''), 0, args.limit - 1)) do
    local index, id = string.match(member, '^(%d+) (.*)')
    found[position] = describeApproval(runOf(id), tonumber(index))
  end
  return array(found)
end
`;
