import type { Json } from '../core/json.js';
import { contentOf, type ResultContent } from '../core/outcome.js';
import type { RunResult, Usage } from '../core/result.js';
import type { Waiting } from '../core/run.js';
import { type Entry, openCallsOf, textOf, toolUsesOf } from '../core/transcript.js';
import type { StoredRun } from '../store/operations.js';
import { waitingOf } from './view.js';

/** Events that are stored. Each has an `id`, after which a reader can take up again. */
export type StoredEvent<Output = Json> = { id: string } & (
  | { type: 'reply'; text: string; stopReason: string | null; usage: Usage; costUsd: number | null }
  | { type: 'call'; callId: string; tool: string; input: unknown }
  | { type: 'outcome'; callId: string; tool: string; isError: boolean; content: ResultContent }
  | { type: 'end'; result: RunResult<Output> }
);

export type RunEvent<Output = Json> =
  | StoredEvent<Output>
  /** The next piece of the reply that is being written. */
  | { type: 'text'; text: string }
  /** Forget the text since the last `reply`: that attempt came to nothing. */
  | { type: 'reset' }
  | { type: 'progress'; callId: string; update: Json }
  | { type: 'waiting'; waiting: Waiting };

/** A piece of a streaming reply, as its coordinator sends it. */
export interface TextNotice {
  type: 'text';
  entry: number;
  attempt: number;
  offset: number;
  text: string;
}

type Unnumbered = StoredEvent extends infer Event ? (Event extends StoredEvent ? Omit<Event, 'id'> : never) : never;

function eventsOf(entry: Entry): Unnumbered[] {
  if (entry.kind === 'input') return [];
  if (entry.kind === 'results') {
    return entry.content.map(({ tool_use_id: callId, is_error: isError = false, content = '' }, index) => {
      return { type: 'outcome', callId, tool: entry.calls[index]?.tool as string, isError, content };
    });
  }
  const { content, stopReason, usage, costUsd, discarded } = entry;
  const reply = { type: 'reply', text: discarded ? '' : textOf(content), stopReason, usage, costUsd } as const;
  const calls = discarded ? [] : toolUsesOf(content);
  return [reply, ...calls.map(({ id, name, input }) => ({ type: 'call', callId: id, tool: name, input }) as const)];
}

/**
 * Turns what is stored of a run, and its notices, into events. Nothing is stored for their sake. A position is an entry
 * of the transcript and the set of its events that have been given, because outcomes arrive in any order.
 */
export class EventReader {
  private entry: number;
  private given: bigint;
  /** The entry that the next reply will be. A turn's results may be stored only together with it. */
  private writing = 0;
  private streamed = { attempt: 0, text: '' };
  private waiting: Waiting['code'] | undefined;

  constructor(after = '0-0') {
    const [entry = '', given = ''] = after.split('-');
    this.entry = Number(entry);
    this.given = BigInt(`0x${given}`);
  }

  /** The first entry that `stored` needs. The one before the position holds the open turn's calls. */
  get from(): number {
    return Math.max(0, this.entry - 1);
  }

  *stored(run: StoredRun): Generator<RunEvent> {
    for (const entry of run.entries.slice(this.entry - this.from)) {
      const events = eventsOf(entry);
      if (events[0]?.type === 'reply' && this.given === 0n) yield* this.restOfText(events[0].text);
      yield* this.give(events);
      this.entry++;
      this.given = 0n;
    }
    const open = openCallsOf(run.entries).map(({ id: callId, name: tool }, index): Unnumbered | undefined => {
      const settled = run.outcomes[index];
      if (!settled) return undefined;
      return {
        type: 'outcome',
        callId,
        tool,
        isError: settled.outcome.error !== undefined,
        content: contentOf(settled, tool),
      };
    });
    yield* this.give(open);
    this.writing = this.entry + (open.length > 0 && !open.includes(undefined) ? 1 : 0);

    const waiting = waitingOf(run);
    if (waiting && waiting.code !== this.waiting) yield { type: 'waiting', waiting };
    this.waiting = waiting?.code;
    if (!run.result) return;
    yield* this.restOfText('');
    yield { type: 'end', id: `${this.entry}-0`, result: run.result };
  }

  /** Whether a piece of text belongs to a reply further on than what has been read. */
  isAhead(notice: TextNotice): boolean {
    return notice.entry > this.writing;
  }

  *live({ entry, attempt, offset, text }: TextNotice): Generator<RunEvent> {
    if (entry !== this.writing || attempt < this.streamed.attempt) return;
    if (attempt > this.streamed.attempt) yield* this.restOfText('');
    this.streamed.attempt = attempt;
    const news = offset <= this.streamed.text.length ? text.slice(this.streamed.text.length - offset) : '';
    this.streamed.text += news;
    if (news) yield { type: 'text', text: news };
  }

  /** Makes the pieces given so far add up to a text. */
  private *restOfText(text: string): Generator<RunEvent> {
    const continues = text.startsWith(this.streamed.text);
    const rest = continues ? text.slice(this.streamed.text.length) : text;
    this.streamed.text = '';
    if (!continues) yield { type: 'reset' };
    if (rest) yield { type: 'text', text: rest };
  }

  private *give(events: (Unnumbered | undefined)[]): Generator<RunEvent> {
    for (const [index, event] of events.entries()) {
      const bit = 1n << BigInt(index);
      if (!event || this.given & bit) continue;
      this.given |= bit;
      yield { ...event, id: `${this.entry}-${this.given.toString(16)}` };
    }
  }
}
