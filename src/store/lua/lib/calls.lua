-- A pending call has a gate, which says who may answer it, and perhaps a deadline. The first outcome recorded wins.
local bullmq = require('lib/bullmq')
local keyed = require('lib/keyed')
local notices = require('lib/notices')
local permits = require('lib/permits')
local records = require('lib/records')
local runs = require('lib/runs')
local tenants = require('lib/tenants')
local calls = {}

-- A call on a resource gets its job once it has been offered to the slot's holder, and a shared one once it leads.
function calls.enqueue(run, index, call, options)
  if (call.resource or call.share) and not call.offered then return end
  call.job, call.notBefore = runs.addJob(run, 'tool-' .. call.tool, index, options), nil
  if not run.job then runs.checkAt(run, now + runs.CHECK_MS) end
end

-- A paused batch starts no call. The row waits at the front of its backlog, and the call has no job meanwhile.
function calls.waitsForResume(run, call)
  local batch = records.batch(run)
  if not (batch and batch.paused) then return false end
  call.job = nil
  if call.perKey then keyed.leave(call) end
  return exec('ZADD', keys.backlog(batch.key), 0, run.id)
end

-- From here on, the token's holder may have started the tool.
function calls.start(call, token, terms)
  -- When a deploy has changed the flag, the stricter one holds.
  call.idempotent = call.idempotent and terms.idempotent
  call.token, call.startedAt = token, call.startedAt or now
  -- With no other worker to find the job stalled, this is what ends the wait.
  if not call.idempotent then call.deadline = now + terms.deadlineMs end
end

function calls.revoke(run, index, call)
  if call.token then notices.send(call.token, index .. ' ' .. run.id, 'abort') end
  call.token, call.deadline = nil, nil
end

local function listApproval(run, index, isPending)
  local member, scopes = index .. ' ' .. run.id, { 'all', records.batch(run) and run.group }
  while run do
    scopes[#scopes + 1], run = 'run:' .. run.id, records.parent(run)
  end
  for _, scope in ipairs(scopes) do
    if isPending then exec('ZADD', keys.approvals(scope), now, member) end
    if not isPending then exec('ZREM', keys.approvals(scope), member) end
  end
end

function calls.setResource(run, call, name)
  call.resource, call.offered, run.resources = name, nil, run.resources or {}
  run.resources[name] = run.resources[name] or {}
  run.resources[name].from = nil
end

function calls.setGate(run, index, call, gate, timeoutMs)
  if call.gate == 'approval' or gate == 'approval' then listApproval(run, index, gate == 'approval') end
  call.gate, call.deadline = gate, timeoutMs and now + timeoutMs
  if timeoutMs then runs.checkAt(run, call.deadline) end
  if gate == 'approval' then call.askedAt = now end
  if gate == 'queue' then calls.enqueue(run, index, call) end
  -- A sub-agent's approvals are among the events of every run above it.
  repeat
    notices.tell(run, 'viewers', 'changed')
    run = gate == 'approval' and records.parent(run)
  until not run
end

-- The payload is `{ outcome }`. A turn's outcomes travel in one notice, so those that would not fit are stored apart,
-- where no script reads them. A large one has no payload, but the key that it has come in.
function calls.record(run, index, call, payload, incoming)
  local bytes = incoming and exec('STRLEN', incoming) or #payload
  if incoming then
    exec('PERSIST', incoming)
    exec('RENAME', incoming, keys.largeOutcome(call.id .. ' ' .. run.id))
  end
  calls.setGate(run, index, call, nil)
  call.done, run.open, run.outcomeBytes = true, run.open - 1, (run.outcomeBytes or 0) + bytes
  local settled = {
    queuedAt = call.queuedAt,
    startedAt = call.startedAt,
    endedAt = now,
    approval = call.approval,
    child = call.child,
    idempotent = call.idempotent,
    spent = call.spent,
    shared = call.shared,
  }
  if run.outcomeBytes > notices.MAX_BYTES then
    exec('HSET', keys.outcomes(run.id), call.id, payload or '')
    settled.apart, payload = { id = call.id, bytes = bytes }, '{"outcome":null}'
  end
  local text = string.sub(cjson.encode(settled), 1, -2) .. ',' .. string.sub(payload, 2)
  records.put(keys.calls(run.id), 'outcome:' .. index, text)
end

-- Answers a call in its tool's place.
function calls.close(run, index, call, payload)
  calls.revoke(run, index, call)
  bullmq.discard('tool-' .. call.tool, call.job)
  local child = records.run(call.child)
  if child then runs.stop(child, 'canceled', 0) end
  calls.record(run, index, call, payload)
end

-- An owner asks for its next permit when it dispatches, so that the outcomes and the permit reach it together.
function calls.wakeIfAnswered(run)
  if run.open > 0 then return end
  local permit = run.owner and run.outcomeBytes <= notices.MAX_BYTES and run.nextPermit
  run.nextPermit = nil
  if permit then permit.newTokens = permit.newTokens + math.ceil(run.outcomeBytes / 4) end
  local isGranted = permit and permits.request(run, permit, true)
  -- So that a tenant's usage has the call, should it be cut off.
  if isGranted and run.group and tenants.keyOf(run) then permit.used = true end
  runs.wake(run, isGranted and 'granted' or 'ready')
end

function calls.fail(run, index, call, fault, lost)
  calls.close(run, index, call, cjson.encode({ outcome = { error = fault, lost = lost } }))
  calls.wakeIfAnswered(run)
end

return calls
