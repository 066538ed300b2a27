import type { BetaMessage, BetaUsage } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { type Block, isTooDeep } from './input.js';
import { LIMITS } from './limits.js';
import { type Billed, costOf } from './money.js';
import { maxTokensOf } from './request.js';
import { addUsage, NO_USAGE, type RunErrorCode, type Usage } from './result.js';
import { type Bill, type Progress, type Run, withBill } from './run.js';
import { type ReplyEntry, textOf, toolUsesOf } from './transcript.js';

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

export function billOf({ price, economy }: Run, usage: BetaUsage | undefined): Bill {
  // The tokens of a compaction are not in the top-level counts.
  const compactions = usage?.iterations?.filter((iteration) => iteration.type === 'compaction') ?? [];
  const parts = [usage, ...compactions].map(toBilled);
  return {
    usage: parts.reduce<Usage>((sum, part) => addUsage(sum, part), NO_USAGE),
    costUsd: price ? parts.reduce((total, part) => total + costOf(part, price, economy), 0) : null,
  };
}

type Verdict = Pick<Progress, 'ending' | 'raisedMaxTokens'> & { keep?: true };

const fail = (code: RunErrorCode, message: string): Verdict => ({ ending: { error: { code, message } } });

function isEmpty(content: Block[]): boolean {
  const saysNothing = (block: Block): boolean =>
    block.type === 'thinking' || block.type === 'redacted_thinking' || (block.type === 'text' && !block.text.trim());
  return content.every(saysNothing);
}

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

export function withReply(run: Run, reply: BetaMessage, startedAt: number, endedAt: number): Run {
  const tooDeep = isTooDeep(reply.content);
  const content = tooDeep ? [] : (reply.content as Block[]);
  const { keep, ...verdict } = tooDeep
    ? fail('model_error', `The reply is nested over ${LIMITS.nesting} levels deep.`)
    : judge(run, reply, content);
  const bill = billOf(run, reply.usage);
  const entry: ReplyEntry = { kind: 'reply', content, stopReason: reply.stop_reason, ...bill, startedAt, endedAt };
  if (!keep) entry.discarded = true;
  const entries = [...run.entries, entry];
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = toBilled(reply.usage);
  const { progress } = run;
  return {
    ...run,
    entries,
    countedTokens: undefined,
    progress: {
      ...progress,
      ...verdict,
      totals: { ...withBill(progress.totals, bill), turns: progress.totals.turns + 1 },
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
