import type { BetaToolResultBlockParam, BetaToolUseBlock } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import type { Block, Message } from './input.js';
import type { Json } from './json.js';
import type { Outcome, Settled, SubAgentReport } from './outcome.js';
import { closingsOf, sendable } from './replay.js';
import type { RunResult, Usage } from './result.js';
import { asToolCall } from './toolset.js';
import type { TurnWait } from './turn-waits.js';

export interface InputEntry {
  kind: 'input';
  messages: Message[];
  /** On a message that was sent to the run: how the exchange before it ended. */
  previous?: RunResult;
  /** The message was sent with `steer`, and joined the exchange that was under way. */
  steered?: true;
  /** What the app has noted of the message. The model never sees it. */
  metadata?: Json;
  /** The index of an earlier message. Requests leave out all from there to here. */
  replaces?: number;
}

export interface ReplyEntry {
  kind: 'reply';
  /** As the API returned it. */
  content: Block[];
  stopReason: string | null;
  usage: Usage;
  costUsd: number | null;
  startedAt: number;
  endedAt: number;
  /** What held the turn up before `startedAt`, if anything did. */
  waits?: TurnWait[];
  /** A digest of the model, system prompt and tools that it was made under. */
  prefix?: string;
  /** Cut off, refused or empty: paid for and kept for people to read, but never sent back. */
  discarded?: true;
}

export interface CallRecord extends Omit<Settled, 'outcome' | 'idempotent'> {
  tool: string;
  /** The tools that it started, itself or through a sub-agent, and that are not idempotent. */
  acted?: string[];
  error?: Outcome['error'];
  /** What had failed under its sub-agent, and what that had made good. */
  report?: Omit<SubAgentReport, 'acted'>;
  /** A note stands for a part of its result, for lack of room. */
  partial?: true;
  /** The model saw an excerpt, and the whole result is stored beside the transcript. */
  cut?: true;
}

export interface ResultsEntry {
  kind: 'results';
  content: BetaToolResultBlockParam[];
  calls: CallRecord[];
}

/** A run's history is an append-only list of these. */
export type Entry = InputEntry | ReplyEntry | ResultsEntry;

/** A reply's calls as Turnmill runs and shows them. The API is sent the blocks themselves. */
export function toolUsesOf(content: Block[]): BetaToolUseBlock[] {
  return (content.filter((block) => block.type === 'tool_use') as BetaToolUseBlock[]).map(asToolCall);
}

export function textOf(content: Block[]): string {
  return content.map((block) => (block.type === 'text' ? block.text : '')).join('');
}

/** The calls that have no result in the transcript yet. */
export function openCallsOf(entries: Entry[]): BetaToolUseBlock[] {
  const last = entries.at(-1);
  return last?.kind === 'reply' && !last.discarded ? toolUsesOf(last.content) : [];
}

/** Made by the model's code, in the API's container. */
export const isProgrammatic = (call: BetaToolUseBlock | undefined): boolean =>
  (call?.caller?.type ?? 'direct') !== 'direct';

/** The index of the last reply before `end` that is sent back, or -1. The model has read all that comes before it. */
export function lastKeptReply(entries: Entry[], end: number = entries.length): number {
  return entries.findLastIndex((entry, index) => index < end && entry.kind === 'reply' && !entry.discarded);
}

const isPaused = ({ stopReason }: ReplyEntry): boolean => stopReason === 'pause_turn' || stopReason === 'compaction';

/** The model has had its say, and the API would refuse to go on from here without a new message. */
export function endsInAnswer(entries: Entry[]): boolean {
  const last = entries.at(-1);
  return last?.kind === 'reply' && !last.discarded && !isPaused(last) && toolUsesOf(last.content).length === 0;
}

/** A shorter history is quicker to look through again. */
const WORTH_REMEMBERING = 16;

/** Makes a test of a run's entries that looks only at those which are new to it, since history only grows. */
export function anyEntry(passes: (entry: Entry) => boolean): (entries: Entry[]) => boolean {
  const verdicts = new WeakMap<Entry, boolean>();
  return (entries) => {
    if (entries.length < WORTH_REMEMBERING) return entries.some(passes);
    const known = entries.findLastIndex((entry) => verdicts.has(entry));
    const verdict = verdicts.get(entries[known] as Entry) || entries.slice(known + 1).some(passes);
    if (known < entries.length - 1) verdicts.set(entries.at(-1) as Entry, verdict);
    return verdict;
  };
}

/** The replies that had to be mended. The encoder knows a message that it has written by its content's identity. */
const mended = new WeakMap<ReplyEntry, Block[]>();

function sentOf(entry: ReplyEntry): Block[] {
  const content = mended.get(entry) ?? sendable(entry.content, isPaused(entry));
  if (content !== entry.content) mended.set(entry, content);
  return content;
}

export function messagesOf(entries: Entry[]): Message[] {
  const messages: Message[] = [];
  let sinceInput: Block[][] = [];
  for (const entry of entries) {
    if (entry.kind === 'input') {
      const closings = sinceInput.length > 0 ? closingsOf(sinceInput.flat()) : [];
      if (closings.length > 0) messages.push({ role: 'assistant', content: closings });
      for (const message of entry.messages) messages.push(message);
      sinceInput = [];
    } else if (entry.kind === 'results') {
      if (entry.content.length > 0) messages.push({ role: 'user', content: entry.content });
    } else if (!entry.discarded) {
      messages.push({ role: 'assistant', content: sentOf(entry) });
      sinceInput.push(entry.content);
    }
  }
  return messages;
}
