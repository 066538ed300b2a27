import { isDeepStrictEqual } from 'node:util';
import { answerOf, childOf, KINDS } from './workload.mjs';

/*
 * Reads a round's history, and shares no code with Turnmill. For each run it has the model's `requests`, the `starts`
 * and `ends` that tools logged, and what the client was told: the `result` and the transcript's `entries`.
 */

const blocksOf = ({ content }) => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);
const ofType = (message, type) => blocksOf(message).filter((block) => block.type === type);
const turnOf = ({ body }) => body.messages.filter(({ role }) => role === 'assistant').length;
const plain = (message) => blocksOf(message).map(({ cache_control: _, ...block }) => block);
const earliest = (events) => Math.min(...events.map(({ at }) => at));
const turnOfCall = (call) => Number(call.split('_')[2]);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return groups;
}

/** What the model or the client was told of each call, and when it is known to have been stored. */
function outcomesOf({ requests, entries = [] }) {
  const outcomes = new Map();
  for (const { body, at } of requests) {
    for (const block of ofType(body.messages.at(-1), 'tool_result')) {
      if (!outcomes.has(block.tool_use_id)) outcomes.set(block.tool_use_id, { ...block, at });
    }
  }
  for (const { content, calls } of entries.filter(({ kind }) => kind === 'results')) {
    for (const [index, block] of content.entries())
      outcomes.set(block.tool_use_id, { ...block, at: calls[index].endedAt });
  }
  return outcomes;
}

/** A process that is frozen between its last check and its act cannot help acting when it wakes. */
function isWaking({ freezes }, pid, at) {
  return freezes.some((freeze) => freeze.pid === Number(pid) && at >= freeze.to - 50 && at < freeze.to + 1000);
}

function* everyCallIsAnswered(run) {
  const stored = (run.entries ?? []).filter((entry) => entry.kind !== 'input' && !entry.discarded);
  for (const messages of [...run.requests.map(({ body }) => body.messages), stored]) {
    for (const [index, message] of [...messages, { content: [] }].entries()) {
      const asked = index > 0 ? ofType(messages[index - 1], 'tool_use').map(({ id }) => id) : [];
      const answered = ofType(message, 'tool_result').map((block) => block.tool_use_id);
      if (!isDeepStrictEqual(asked, answered)) yield `calls [${asked}] were answered by [${answered}]`;
    }
  }
  for (const [call, { is_error, content }] of run.outcomes) {
    const isItsOwn =
      run.ends.some((end) => end.call === call && end.execution === content) ||
      run.children?.some(({ id, result }) => id === childOf(call) && !result.error && result.text === content);
    if (is_error ? !content : !isItsOwn) yield `${call} has a result that its tool never gave: ${content}`;
  }
}

function* historyOnlyGrows({ requests }) {
  const last = requests.reduce((a, b) => (turnOf(b) >= turnOf(a) ? b : a), requests[0]);
  for (const request of requests) {
    const { body } = request;
    for (const field of ['model', 'system', 'tools']) {
      if (!isDeepStrictEqual(body[field], last.body[field])) yield `${field} changed after turn ${turnOf(request)}`;
    }
    if (!isDeepStrictEqual(body.messages.map(plain), last.body.messages.slice(0, body.messages.length).map(plain))) {
      yield `the history of turn ${turnOf(request)} was rewritten`;
    }
  }
  const replies = requests.flatMap(({ reply }) => (reply ? [JSON.parse(JSON.stringify(reply.content))] : []));
  for (const message of last?.body.messages.filter(({ role }) => role === 'assistant') ?? []) {
    if (!replies.some((reply) => isDeepStrictEqual(reply, plain(message))))
      yield 'a reply was not replayed as returned';
  }
}

function* nothingStoredIsRepeated({ requests, starts, outcomes }, history) {
  for (const request of requests) {
    const turn = turnOf(request);
    const proofs = [
      ...requests.filter((other) => turnOf(other) > turn),
      ...starts.filter(({ call }) => turnOfCall(call) === turn),
    ];
    if (request.at > earliest(proofs) && !isWaking(history, request.headers['x-pid'], request.at)) {
      yield `turn ${turn} was asked for after its reply was stored`;
    }
  }
  for (const { call, at, pid } of starts) {
    const outcome = outcomes.get(call);
    // A cancel can overtake a call that is just starting, and then says so.
    const overtaken =
      outcome?.is_error && /may still/.test(outcome.content) && !starts.some((s) => s.call === call && s.at < at);
    if (at > outcome?.at && !overtaken && !isWaking(history, pid, at)) yield `${call} ran after its outcome was stored`;
  }
}

function* unsafeCallsStartOnce({ starts, outcomes }) {
  for (const [call, own] of groupBy(starts, (start) => start.call)) {
    if (new Set(own.map(({ key }) => key)).size > 1) yield `${call} had two idempotency keys`;
    if (own.every(({ safe }) => safe)) continue;
    if (own.length > 1) yield `${call} is not idempotent, and started ${own.length} times`;
    const { content } = outcomes.get(call) ?? {};
    const isItsOwn = own.some(({ execution }) => content?.includes(execution));
    if (content && !isItsOwn && !/may have/.test(content)) yield `${call} started, and the model was told: ${content}`;
  }
}

function* everyRunEnds({ kind, result, canceled, status }) {
  if (!result) return yield `it never ended: ${JSON.stringify(status)}`;
  const code = result.error?.code;
  if (code !== KINDS[kind].error && !(canceled && code === 'canceled'))
    yield `it ended with ${JSON.stringify(result.error)}`;
}

function* nothingUnfinishedCounts({ id, requests, starts, result }) {
  for (const { call } of starts) if (call.startsWith('cut')) yield `${call} comes from a broken reply, and started`;
  if (requests.some((request) => turnOf(request) >= 5)) yield 'it went past maxTurns';
  if (result?.status === 'succeeded' && result.text !== answerOf(id)) yield `it succeeded with "${result.text}"`;
}

function* gatesHold({ starts, outcomes, children = [], canceled }, { decisions, completions }) {
  for (const start of starts.filter(({ tool }) => tool === 'gated')) {
    if (!decisions.some(({ call, approved, at }) => call === start.call && approved && at <= start.at))
      yield `${start.call} started unapproved`;
  }
  for (const { call, execution } of completions) {
    const { content = execution } = outcomes.get(call) ?? {};
    if (content !== execution) yield `${call} was completed, and the model was told: ${content}`;
  }
  for (const [id, twins] of groupBy(children, (child) => child.id)) {
    if (twins.length > 1) yield `the sub-agent ${id} started ${twins.length} times`;
  }
  for (const [call, { is_error, content }] of outcomes) {
    if (is_error && !canceled && children.some(({ id }) => id === childOf(call)))
      yield `the answer of the sub-agent for ${call} was lost: ${content}`;
  }
}

const PROMISES = [
  everyCallIsAnswered,
  historyOnlyGrows,
  nothingStoredIsRepeated,
  unsafeCallsStartOnce,
  everyRunEnds,
  nothingUnfinishedCounts,
];

/** Gives `{ promise, run, problem }` for each violation. */
export function check(history) {
  const requests = groupBy(
    history.requests.filter(({ body }) => body.messages),
    ({ body }) => blocksOf(body.messages[0])[0].text.split(' ')[0],
  );
  const effects = groupBy(history.effects, ({ call, event }) => `${call.split('_')[1]} ${event}`);
  const violations = [
    ...history.refusals.map((problem) => ({ promise: 1, problem: `The model refused a request: ${problem}` })),
    ...history.surprises.map((problem) => ({ promise: 5, problem })),
  ];
  for (const told of history.runs.flatMap((run) => [run, ...(run.children ?? [])])) {
    const [starts, ends] = ['start', 'end'].map((event) => effects.get(`${told.id} ${event}`) ?? []);
    const run = { ...told, requests: requests.get(told.id) ?? [], starts, ends };
    run.outcomes = outcomesOf(run);
    for (const [index, promise] of PROMISES.entries()) {
      for (const problem of promise(run, history)) violations.push({ promise: index + 1, run: run.id, problem });
    }
    for (const problem of gatesHold(run, history)) violations.push({ promise: 'gates', run: run.id, problem });
  }
  return violations;
}
