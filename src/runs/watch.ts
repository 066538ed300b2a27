import { TurnmillError } from '../core/errors.js';
import type { RunResult } from '../core/result.js';
import type { NoticeKind } from '../store/inbox.js';
import type { Store } from '../store/store.js';
import { noSuchRun } from './control.js';
import { EventReader, type RunEvent, type TextNotice } from './events.js';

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
    private readonly signal?: AbortSignal,
  ) {
    this.token = `${store.inbox.id}:${role}`;
    signal?.addEventListener('abort', this.poke);
    this.unlisten = store.inbox.listen(this.token, id, (kind, body) => {
      this.notices.push({ kind, body });
      this.poke();
    });
  }

  /** Renews the interest, and gives the run's result if it has one. */
  async ask(): Promise<RunResult | undefined> {
    const { store, id, token, role } = this;
    this.askedAt = Date.now();
    const reply = await this.patiently(async () => {
      await store.subscribe();
      return store.call('watch', { id, token, role, lifeMs: 3 * ASK_EVERY_MS[role] });
    });
    if (!reply) throw noSuchRun(id);
    return reply.result;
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

export async function awaitResult(store: Store, id: string, signal?: AbortSignal): Promise<RunResult> {
  const subscription = new Subscription(store, id, 'watchers', signal);
  try {
    for (;;) {
      const result = await subscription.ask();
      if (result) return result;
      const end = (await subscription.take()).find(({ kind, body }) => kind === 'end' && body);
      if (end) return JSON.parse(end.body);
    }
  } finally {
    subscription.close();
  }
}

export async function* followRun(
  store: Store,
  id: string,
  after?: string,
  signal?: AbortSignal,
): AsyncGenerator<RunEvent> {
  if (after !== undefined && !/^\d{1,9}-[0-9a-f]{1,300}$/.test(after)) {
    throw new TurnmillError(
      'invalid_input',
      `"${after}" is not the id of an event. Pass the id of the last one you got.`,
    );
  }
  const reader = new EventReader(after);
  const subscription = new Subscription(store, id, 'viewers', signal);
  try {
    for (let notices: Notice[] = [{ kind: 'gap', body: '' }]; ; notices = await subscription.take()) {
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
        }
        if (event?.type === 'text') yield* reader.live(event);
        else if (event) yield event;
      }
    }
  } finally {
    subscription.close();
  }
}
