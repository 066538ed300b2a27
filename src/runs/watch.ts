import { TurnmillError } from '../core/errors.js';
import type { RunResult } from '../core/result.js';
import type { NoticeKind } from '../store/inbox.js';
import type { StoredRun, Watched } from '../store/operations.js';
import type { Store } from '../store/store.js';
import { noSuchRun, transcriptDropped } from './control.js';
import { EventReader, type RunEvent, type TextNotice } from './events.js';
import { listApprovals } from './gates.js';
import { waitingOf } from './view.js';

/** Notices may be lost, so a watcher also asks. Its interest lapses when it stops asking. */
const ASK_EVERY_MS = { watchers: 10_000, viewers: 2000 };
const RETRY_MS = 500;

type Notice = { kind: NoticeKind; body: string };

/** The notices about one run, in order. */
class Subscription {
  private notices: Notice[] = [];
  private arrived: (() => void) | undefined;
  private askedAt = 0;
  private readonly token: string;
  private readonly unlisten: () => void;
  private readonly poke = (): void => this.arrived?.();

  constructor(
    private readonly store: Store,
    private readonly id: string,
    private readonly role: keyof typeof ASK_EVERY_MS,
    /** Settled by the first answer, when none is named. */
    public round: number | undefined,
    private readonly signal?: AbortSignal,
  ) {
    this.token = `${store.inbox.id}:${role}`;
    signal?.addEventListener('abort', this.poke);
    this.unlisten = store.inbox.listen(this.token, id, (kind, body) => {
      this.notices.push({ kind, body });
      this.poke();
    });
  }

  /** Renews the interest, and says how the round stands. */
  async ask(): Promise<Watched> {
    const { store, id, token, role, round } = this;
    this.askedAt = Date.now();
    const reply = await this.patiently(async () => {
      await store.subscribe();
      return store.call('watch', { id, token, role, round, lifeMs: 3 * ASK_EVERY_MS[role] });
    });
    if (!reply) throw noSuchRun(id);
    this.round = reply.round;
    return reply;
  }

  /** What has arrived, after waiting for some. A `gap` also stands for its being time to ask again. */
  async take(): Promise<Notice[]> {
    const dueInMs = (): number => this.askedAt + ASK_EVERY_MS[this.role] - Date.now();
    if (this.notices.length === 0) await this.pause(dueInMs());
    const { notices } = this;
    this.notices = [];
    return notices.length > 0 && dueInMs() > 0 ? notices : [...notices, { kind: 'gap', body: '' }];
  }

  /** A run outlives an outage of Redis, and so does the wait for it. */
  async patiently<T>(read: () => Promise<T>): Promise<T> {
    for (;;) {
      this.signal?.throwIfAborted();
      try {
        return await read();
      } catch (error) {
        if (!(error instanceof TurnmillError) || error.code !== 'redis_unavailable') throw error;
        await this.pause(RETRY_MS);
      }
    }
  }

  close(): void {
    this.signal?.removeEventListener('abort', this.poke);
    this.unlisten();
  }

  private async pause(ms: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.arrived = resolve;
      timer = setTimeout(resolve, this.signal?.aborted ? 0 : ms);
    });
    clearTimeout(timer);
  }
}

export interface WatchOptions {
  /** One exchange of a conversation: 0 is the first, and each message sent begins the next. */
  round?: number;
  signal?: AbortSignal;
}

export async function awaitResult(store: Store, id: string, { round, signal }: WatchOptions): Promise<RunResult> {
  const subscription = new Subscription(store, id, 'watchers', round, signal);
  try {
    for (;;) {
      const { following, result = following?.previous } = await subscription.ask();
      if (result) return result;
      if (following === null) throw transcriptDropped(id);
      for (const { kind, body } of await subscription.take()) {
        const end = kind === 'end' && body ? JSON.parse(body) : undefined;
        if (end?.round === subscription.round) return end.result;
      }
    }
  } finally {
    subscription.close();
  }
}

async function* newApprovals(store: Store, run: StoredRun, told: Set<string>): AsyncGenerator<RunEvent> {
  if (waitingOf(run)?.code !== 'approval' && !run.pending?.some(({ control }) => control.gate === 'approval')) return;
  for (const { runId, callId, tool, input } of await listApprovals(store, { run: run.control.id })) {
    if (told.has(callId)) continue;
    told.add(callId);
    yield { type: 'approval', runId, callId, tool, input };
  }
}

async function* follow(
  store: Store,
  id: string,
  subscription: Subscription,
  reader: EventReader,
): AsyncGenerator<RunEvent> {
  const approvals = new Set<string>();
  for (let notices: Notice[] = [{ kind: 'changed', body: '' }]; ; notices = await subscription.take()) {
    if (notices.some(({ kind }) => kind === 'gap')) await subscription.ask();
    for (const [index, { kind, body }] of notices.entries()) {
      const event: TextNotice | Extract<RunEvent, { type: 'progress' }> | undefined =
        kind === 'event' ? JSON.parse(body) : undefined;
      // One read serves a row of changes.
      const isLastChange = !event && (notices[index + 1]?.kind ?? 'event') === 'event';
      if (isLastChange || (event?.type === 'text' && reader.isAhead(event))) {
        const run = await subscription.patiently(() => store.call('read', { id, from: reader.from }));
        if (!run) throw noSuchRun(id);
        yield* reader.stored(run);
        if (run.result) return;
        yield* newApprovals(store, run, approvals);
      }
      if (event?.type === 'text') yield* reader.live(event);
      else if (event) yield event;
    }
  }
}

export async function* followRun(
  store: Store,
  id: string,
  { round, after, signal }: WatchOptions & { after?: string },
): AsyncGenerator<RunEvent> {
  if (after !== undefined && !/^\d{1,9}-[0-9a-f]{1,300}(-end)?$/.test(after)) {
    throw new TurnmillError(
      'invalid_input',
      `"${after}" is not the id of an event. Pass the id of the last one you got.`,
    );
  }
  const subscription = new Subscription(store, id, 'viewers', round, signal);
  try {
    let { start } = await subscription.ask();
    while (round !== undefined && start === undefined) {
      await subscription.take();
      ({ start } = await subscription.ask());
    }
    const reader = new EventReader(after ?? (round ? `${start}-0-end` : undefined));
    for await (const event of follow(store, id, subscription, reader)) {
      yield event;
      if (event.type === 'end' && round !== undefined) return;
    }
  } finally {
    subscription.close();
  }
}
