import type { BetaMessage, BetaUsage } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { type Block, isTooDeep } from './input.js';
import { wellFormed } from './json.js';
import { noteLapsedResults } from './lapsed.js';
import { LIMITS } from './limits.js';
import { type Billed, costOf, type Price, priceOf, WEB_SEARCH_USD } from './money.js';
import { currentPrefix } from './prefix.js';
import { saysNothing } from './replay.js';
import { maxTokensOf } from './request.js';
import type { RunErrorCode } from './result.js';
import { type Bill, NO_TOTALS, type Progress, type Run, withBill } from './run.js';
import { type ReplyEntry, textOf, toolUsesOf } from './transcript.js';
import type { TurnWait } from './turn-waits.js';

/** Every current model allows a reply this long. */
const MAX_RAISED_TOKENS = 64_000;

type Counts = Partial<
  Pick<
    BetaUsage,
    'input_tokens' | 'output_tokens' | 'cache_read_input_tokens' | 'cache_creation_input_tokens' | 'cache_creation'
  >
>;

function toBilled(counts: Counts | undefined): Billed {
  return {
    inputTokens: counts?.input_tokens ?? 0,
    outputTokens: counts?.output_tokens ?? 0,
    cacheReadTokens: counts?.cache_read_input_tokens ?? 0,
    cacheWriteTokens: counts?.cache_creation_input_tokens ?? 0,
    hourWriteTokens: counts?.cache_creation?.ephemeral_1h_input_tokens ?? 0,
  };
}

type Terms = Pick<Run, 'price' | 'economy'> & { prices?: Record<string, Price> };

export function billOf({ price, prices, economy }: Terms, usage: BetaUsage | undefined): Bill {
  const part = (counts: Counts | undefined, at: Price | undefined, speed: unknown): Bill => {
    const billed = toBilled(counts);
    const service = { speed, inference_geo: usage?.inference_geo };
    return { usage: billed, costUsd: at ? costOf(billed, at, economy, service) : null };
  };
  // The tokens of a compaction or an advisor are not in the top-level counts.
  const extras = (usage?.iterations ?? []).flatMap((step) => {
    if (step.type === 'advisor_message') return part(step, priceOf(step.model, prices), 'standard');
    return step.type === 'compaction' ? part(step, price, usage?.speed) : [];
  });
  const fees = { ...NO_TOTALS, costUsd: (usage?.server_tool_use?.web_search_requests ?? 0) * WEB_SEARCH_USD };
  const total = extras.reduce(withBill, withBill(fees, part(usage, price, usage?.speed)));
  return { usage: total.usage, costUsd: total.costUsd };
}

type Verdict = Pick<Progress, 'ending' | 'raisedMaxTokens'> & { keep?: true };

const fail = (code: RunErrorCode, message: string): Verdict => ({ ending: { error: { code, message } } });

const isEmpty = (content: Block[]): boolean => content.every(saysNothing);

function judgeCutReply(run: Run, content: Block[]): Verdict {
  const limit = maxTokensOf(run);
  const raised = Math.min(limit * 2, MAX_RAISED_TOKENS);
  const mayRaise = !run.progress.raisedMaxTokens && raised > limit && run.progress.turns + 1 < run.agent.maxTurns;
  if (toolUsesOf(content).length > 0 && mayRaise) {
    return { raisedMaxTokens: raised };
  }
  return fail('max_tokens', `The reply was cut off at ${limit} tokens. Raise the agent's maxTokens.`);
}

function judgeCalls(content: Block[]): Verdict {
  const ids = toolUsesOf(content).map((call) => call.id);
  if (ids.length > LIMITS.callsPerTurn) {
    return fail('model_error', `The reply holds ${ids.length} tool calls, and the limit is ${LIMITS.callsPerTurn}.`);
  }
  if (new Set(ids).size < ids.length) return fail('model_error', 'The reply gives two tool calls the same id.');
  return isEmpty(content) ? {} : { keep: true };
}

function judge(run: Run, reply: BetaMessage, content: Block[]): Verdict {
  const hasCalls = toolUsesOf(content).length > 0;
  switch (reply.stop_reason) {
    case 'tool_use':
      return hasCalls ? judgeCalls(content) : fail('model_error', 'The reply stopped for a tool call but holds none.');
    case 'pause_turn':
    case 'compaction':
      return judgeCalls(content);
    case 'end_turn':
    case 'stop_sequence':
      if (hasCalls)
        return fail('model_error', `The reply ended with ${reply.stop_reason} in the middle of tool calls.`);
      return { ending: textOf(content).trim() ? {} : { empty: true }, keep: isEmpty(content) ? undefined : true };
    case 'max_tokens':
      return judgeCutReply(run, content);
    case 'refusal': {
      const details = reply.stop_details?.type === 'refusal' ? reply.stop_details : undefined;
      return fail('refusal', details?.explanation ?? 'The model refused to answer.');
    }
    case 'model_context_window_exceeded':
      return fail('context_window', 'The context window is full. Shorten the input, or lower maxResultChars.');
    case 'schema_enforcement_failed':
      return fail('invalid_output', 'The API could not make the reply fit its schema. Simplify the schema.');
    case 'server_timeout':
      return fail('server_timeout', 'The API stopped the reply at its own time limit. Retry the run.');
    default:
      return fail('unknown_stop_reason', `The reply stopped for an unknown reason, ${reply.stop_reason}.`);
  }
}

/** The answer so far. A paused reply and its continuations are one answer. Cut-off text is shown only by a failure. */
function textAfter({ entries, progress }: Run, entry: ReplyEntry, ends: boolean): string {
  const text = textOf(entry.content);
  if (!text.trim() || (entry.discarded && !(ends && entry.stopReason === 'max_tokens'))) return progress.text;
  const paused = entries.slice(entries.findLastIndex(({ kind }) => kind !== 'reply') + 1) as ReplyEntry[];
  return paused.map(({ content, discarded }) => (discarded ? '' : textOf(content))).join('') + text;
}

/** The API runs a server tool itself, so no outcome of Turnmill's would ever relax a choice that forces one. */
function meetsChoice({ agent: { toolChoice } }: Run, content: Block[]): boolean {
  return content.some(
    (block) =>
      (block.type === 'server_tool_use' || block.type === 'mcp_tool_use') &&
      (toolChoice.type === 'any' || (toolChoice.type === 'tool' && toolChoice.name === block.name)),
  );
}

export function withReply(
  run: Run,
  reply: BetaMessage,
  startedAt: number,
  endedAt: number,
  waits: TurnWait[] = [],
): Run {
  const tooDeep = isTooDeep(reply.content);
  // As it will be stored, because the next request may be made from either copy.
  const content: Block[] = tooDeep ? [] : wellFormed(reply.content);
  const verdict = tooDeep
    ? fail('model_error', `The reply is nested over ${LIMITS.nesting} levels deep.`)
    : judge(run, reply, content);
  const { keep, ending = run.progress.ending, raisedMaxTokens = run.progress.raisedMaxTokens } = verdict;
  const bill = billOf(run, reply.usage);
  const [stopReason, prefix] = [reply.stop_reason, currentPrefix(run)];
  const entry: ReplyEntry = {
    kind: 'reply',
    content,
    stopReason,
    usage: bill.usage,
    costUsd: bill.costUsd,
    startedAt,
    endedAt,
    prefix,
  };
  if (!keep) entry.discarded = true;
  if (waits.length > 0) entry.waits = waits;
  const entries = [...run.entries, entry];
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = toBilled(reply.usage);
  const { progress } = run;
  return {
    ...run,
    entries,
    countedTokens: undefined,
    progress: {
      ...progress,
      ending,
      raisedMaxTokens,
      ...(progress.container && noteLapsedResults(run, entry)),
      totals: {
        ...withBill(progress.totals, run.budgeted ? { ...bill, dearestUsd: bill.costUsd ?? 0 } : bill),
        turns: progress.totals.turns + 1,
      },
      turns: progress.turns + 1,
      text: textAfter(run, entry, verdict.ending !== undefined),
      choiceMet: (keep && meetsChoice(run, content)) || progress.choiceMet,
      container: reply.container?.id ?? progress.container,
      context: { tokens: inputTokens + outputTokens + cacheReadTokens + cacheWriteTokens, entries: entries.length },
      setbacks: undefined,
      delay: undefined,
    },
  };
}
