import type {
  BetaCacheControlEphemeral,
  BetaToolChoice,
  MessageCreateParamsBase,
} from '@anthropic-ai/sdk/resources/beta/messages/messages';
import type { RunAgent } from './agent.js';
import type { Message } from './input.js';
import { onceFor } from './once.js';
import { historyOf, isCompaction, lastOutdatedReply, runsCode } from './prefix.js';
import type { Run } from './run.js';
import { messagesOf } from './transcript.js';

export type ModelRequest = Omit<MessageCreateParamsBase, 'stream' | 'messages'> & { messages: Message[] };

export const MAX_BREAKPOINTS = 4;
const LOOK_BACK_BLOCKS = 20;

export function maxTokensOf({ agent, progress }: Run): number {
  return progress.raisedMaxTokens ?? agent.maxTokens;
}

/** Turns of an economy batch are often more than five minutes apart. */
export function cacheTtlOf({ agent, economy }: Run): '5m' | '1h' | false {
  return agent.cache ?? (economy ? '1h' : '5m');
}

function toolChoiceOf({ agent: { toolChoice }, progress }: Run): BetaToolChoice {
  if (!progress.choiceMet || toolChoice.type === 'none') return toolChoice;
  return toolChoice.disable_parallel_tool_use ? { type: 'auto', disable_parallel_tool_use: true } : { type: 'auto' };
}

const blocksOf = ({ content }: Message): object[] =>
  typeof content === 'string' ? [{ type: 'text', text: content }] : content;

function markLast<T extends object>(items: T[], mark: BetaCacheControlEphemeral): T[] {
  return items.with(-1, { ...(items.at(-1) as T), cache_control: mark });
}

export const marksOn = (holders: object[]): BetaCacheControlEphemeral[] =>
  holders.flatMap((holder) => (holder as { cache_control?: BetaCacheControlEphemeral }).cache_control ?? []);

const marksInPrefix = onceFor(({ tools, system, runSystem }: RunAgent) => marksOn([...tools, ...system, ...runSystem]));

/** The user's own marks, in the order in which the API reads them. */
export function breakpointsIn({ agent, entries }: Run): BetaCacheControlEphemeral[] {
  const marks = [...marksInPrefix(agent)];
  for (const entry of entries) {
    if (entry.kind !== 'input') continue;
    for (const { content } of entry.messages) if (typeof content !== 'string') marks.push(...marksOn(content));
  }
  return agent.params.cache_control ? [...marks, ...marksOn([agent.params])] : marks;
}

export const growsLonger = (marks: BetaCacheControlEphemeral[]): boolean =>
  marks.some(({ ttl }, index) => ttl === '1h' && index > 0 && marks[index - 1]?.ttl !== '1h');

/** Marks add up as messages are sent. Once the API would refuse them, those in messages give way to Turnmill's own. */
function withAcceptedMarks(run: Run): Run {
  const marks = breakpointsIn(run);
  if (marks.length <= MAX_BREAKPOINTS && !growsLonger(marks)) return run;
  const unmark = (message: Message): Message =>
    typeof message.content === 'string'
      ? message
      : { ...message, content: message.content.map((block) => ({ ...block, cache_control: undefined })) };
  const entries = run.entries.map((entry) =>
    entry.kind === 'input' ? { ...entry, messages: entry.messages.map(unmark) } : entry,
  );
  return { ...run, entries };
}

const MARKS = { '5m': { type: 'ephemeral' }, '1h': { type: 'ephemeral', ttl: '1h' } } as const;

type Prefix = Pick<ModelRequest, 'system' | 'tools'>;

function prefixWith({ system, runSystem, tools }: RunAgent, mark?: BetaCacheControlEphemeral): Prefix {
  const prefix: Prefix = {};
  const last = mark && system.length === 0 ? tools.findLastIndex((tool) => !tool.defer_loading) : -1;
  const blocks = [...(mark && system.length > 0 ? markLast(system, mark) : system), ...runSystem];
  if (blocks.length > 0) prefix.system = blocks;
  if (tools.length > 0) {
    prefix.tools = tools.map((tool, index) =>
      index === last ? { ...tool, cache_control: mark } : tool,
    ) as Prefix['tools'];
  }
  return prefix;
}

/** Every request has the same lists, so the encoder writes them only once. */
const prefixesOf = onceFor((agent: RunAgent) => ({
  unmarked: prefixWith(agent),
  '5m': prefixWith(agent, MARKS['5m']),
  '1h': prefixWith(agent, MARKS['1h']),
}));

/**
 * Marks the end of the request, for the run's next turn; the end of the agent's prefix, for other runs; and the end of
 * the previous request, when a wide fan-out has put that beyond the API's look-back. Marks of the user's own count
 * first, and set the lifetime, because the API refuses a longer one after a shorter.
 */
function addBreakpoints(request: ModelRequest, run: Run, ttl: '5m' | '1h'): void {
  const { agent } = run;
  const given = breakpointsIn(run);
  const lifetimes = new Set(given.map((mark) => mark.ttl ?? '5m'));
  if (lifetimes.size > 1) return;
  const [lifetime = ttl] = lifetimes;
  const kind = lifetime === '1h' ? '1h' : '5m';
  const mark = MARKS[kind];
  let room = MAX_BREAKPOINTS - given.length;

  // A one-shot prompt is never read again, so writing it to the cache would only cost more.
  const oneShot = agent.tools.length === 0 && request.messages.length === 1;
  if (!oneShot && !request.cache_control && room-- > 0) request.cache_control = mark;

  if (room-- <= 0) return;
  Object.assign(request, prefixesOf(agent)[kind]);

  const previousEnd = request.messages.findLastIndex(({ role }) => role === 'assistant') - 1;
  const previous = request.messages[previousEnd];
  const added = request.messages.slice(previousEnd + 1).reduce((count, message) => count + blocksOf(message).length, 0);
  if (room > 0 && previous?.role === 'user' && added >= LOOK_BACK_BLOCKS) {
    request.messages[previousEnd] = { role: 'user', content: markLast(blocksOf(previous), mark) } as Message;
  }
}

/** Puts the mark for the whole request on the block that it stands for. */
export function withBlockMark(request: ModelRequest): ModelRequest {
  const { cache_control: mark, ...rest } = request;
  const last = request.messages.at(-1);
  if (!mark || !last) return request;
  return { ...rest, messages: rest.messages.with(-1, { ...last, content: markLast(blocksOf(last), mark) } as Message) };
}

const SUMMARY_INSTRUCTIONS =
  'The conversation above will be replaced by your summary of it. Write that summary inside <summary></summary> tags, as text alone, and call no tool. Keep what is needed to carry on: what the user asked for, what has been done and found, exact names, ids and figures, and what is left to do.';

/** A model that has tools may call one in place of writing a summary, unless it is told not to. */
function instructed<Edit extends object>(edit: Edit): Edit {
  return isCompaction(edit) ? { instructions: SUMMARY_INSTRUCTIONS, ...edit } : edit;
}

export function requestOf(stored: Run): ModelRequest {
  const run = withAcceptedMarks(stored);
  const { agent, progress } = run;
  const own = { model: agent.model, max_tokens: maxTokensOf(run), messages: messagesOf(historyOf(run)) };
  const request: ModelRequest = Object.assign({}, agent.params, own, prefixesOf(agent).unmarked);
  if (agent.tools.length > 0) request.tool_choice = toolChoiceOf(run);
  if (request.context_management?.edits && agent.tools.length > 0) {
    request.context_management = {
      ...request.context_management,
      edits: request.context_management.edits.map(instructed),
    };
  }
  if (progress.container && (runsCode(agent) || lastOutdatedReply(run) < 0)) {
    const given = request.container;
    request.container = given && typeof given === 'object' ? { ...given, id: progress.container } : progress.container;
  }
  const ttl = cacheTtlOf(run);
  if (ttl) addBreakpoints(request, run, ttl);
  return request;
}
