import type { Message } from '../core/input.js';
import { type Json, toWellFormedJson } from '../core/json.js';
import type { Outcome } from '../core/outcome.js';
import type { RunResult, RunStatus } from '../core/result.js';
import type { Progress } from '../core/run.js';
import type { InputEntry } from '../core/transcript.js';
import { loadedRunOf, type RunObject } from './archive/objects.js';
import { type ArchivedRuns, STAGING_MS } from './archive/runs.js';
import type { Link } from './link.js';
import { readOutcomes } from './outcomes.js';
import { completeRun, type LoadReply, parseControl, parsed, type StoredRun, type Text } from './replies.js';
import type { CallControl, MessageOptions, RunControl } from './schema/index.js';

export type NewRun = Pick<RunControl, 'id' | 'agent' | 'inputHash' | 'group' | 'cap' | 'tags' | 'trace'>;

/** A run's input entry, settings and context, as JSON. One that it does not have is empty. */
export interface RunPayloads {
  input: string;
  settings: string;
  context: string;
}

export interface LoadedRun extends StoredRun {
  /** The calls that have no outcome yet, by index. */
  pending: Record<number, CallControl>;
  result?: RunResult;
}

export type WaitingMessage = Message & Pick<InputEntry, 'metadata'>;

export interface Stop {
  code: NonNullable<RunControl['stop']>;
  /** Only the exchanges before this one are canceled. */
  before?: number;
  /** Only if it is still at this step. */
  step?: number;
  displaced?: true;
}

export interface Continued {
  state: 'sent' | 'conflict' | 'dependent' | 'dropped' | 'backlog' | 'crowded' | 'changed';
  exchange?: number;
}

export interface Fork {
  run: NewRun & Pick<RunControl, 'forkedFrom' | 'definitions' | 'resources' | 'pinned' | 'maxCostUsd'>;
  /** How much of the source's transcript it starts with. */
  entries: number;
  bytes: number;
  /** The calls in those entries whose results are cut. */
  cut: string[];
  progress: Progress;
  /** The entry that it goes on with, as JSON, or nothing. */
  entry: string;
}

export interface Interest {
  token: string;
  role: 'watchers' | 'viewers';
  /** 0 withdraws it. */
  lifeMs: number;
  /** By default the latest. */
  exchange?: number;
}

export interface Watched {
  exchange: number;
  /** The first entries of the exchange and of the next, once they have begun. */
  start?: number;
  next?: number;
  /** For a watcher, once the exchange has ended. Null if a release that dropped transcripts has lost it. */
  result?: RunResult | null;
}

export interface PendingHook {
  /** The same for every try at one ending. */
  stamp: number[];
  result: RunResult;
  context?: Json;
}

function standingIn({ state, entries, result }: RunObject, exchange: number, { role }: Interest): Watched {
  const [start, next] = [exchange, exchange + 1].map((each) =>
    each === 0 ? 0 : (state[`exchange:${each}`] as number | undefined),
  );
  if (role === 'viewers') return { exchange, start, next };
  return {
    exchange,
    start,
    next,
    result: next === undefined ? result : ((entries[next] as InputEntry | undefined)?.previous ?? null),
  };
}

/** One run, as a client sees and steers it. */
export class RunStore {
  constructor(
    private readonly link: Link,
    private readonly archived: ArchivedRuns,
  ) {}

  async submit(
    run: NewRun,
    { input, settings, context }: RunPayloads,
  ): Promise<'created' | 'exists' | 'conflict' | 'crowded'> {
    const payloads = [input, settings, context];
    return (await this.link.ask<{ state: never }>({ op: 'submit', access: 'grow', args: { run }, payloads })).state;
  }

  /** Undefined for a run that does not exist. */
  async controls(ids: string[]): Promise<(RunControl | undefined)[]> {
    const texts = await this.link.read<Text[]>(...ids.map((id) => ['HGET', this.link.keys.run(id), 'control']));
    return texts.map((text) => (text ? parseControl(text) : undefined));
  }

  async control(id: string): Promise<RunControl | undefined> {
    return (await this.controls([id]))[0];
  }

  /** The run as it was at one moment, with its entries from an index on. */
  async load(id: string, { from = 0, ifStopped = false } = {}): Promise<LoadedRun | undefined> {
    for (let lastSeen = ''; ; ) {
      const reply = await this.link.send<LoadReply | 'null'>({ op: 'load', access: 'read', args: { id, ifStopped } });
      if (reply === 'null') return undefined;
      const { control, pending } = JSON.parse(reply[0]) as Pick<LoadedRun, 'control' | 'pending'>;
      if (control.archived) {
        const object = await this.archived.objectOf(control);
        if (object) return loadedRunOf(control, object, from);
        continue;
      }
      const stored = await completeRun(this.link, control, reply, from);
      if (stored) return { ...stored, pending, result: parsed(reply[4]) };
      const seen = `${control.step} ${control.copy}`;
      if (seen === lastSeen) throw new Error(`Part of run "${id}" is missing from Redis.`);
      lastSeen = seen;
    }
  }

  /** Those that it has yet to take up, in the order in which it will. */
  async waitingMessages({ id, sends, exchange, steers }: RunControl): Promise<WaitingMessage[]> {
    if (sends === exchange && !steers) return [];
    const { keys } = this.link;
    const lists = await this.link.fetch((redis) =>
      Promise.all([keys.steers(id), keys.messages(id)].map((key) => redis.lrange(key, 0, -1))),
    );
    return lists.flat().flatMap((item, index, items) => {
      if (index % 2 === 0) return [];
      const { fields = '' } = JSON.parse(items[index - 1] as string) as MessageOptions;
      return { ...(parsed<Message[]>(item)?.[0] as Message), metadata: parsed<InputEntry>(`{${fields}}`)?.metadata };
    });
  }

  /** The runs of its sub-agents. */
  children(id: string): Promise<string[]> {
    return this.archived.subAgentsOf(id);
  }

  /** An outcome that the transcript has only an excerpt of. */
  async wholeOutcome(id: string, callId: string): Promise<Outcome | undefined> {
    const stored = await this.storedOutcome(id, callId);
    return stored && this.archived.withWholeText(id, stored.outcome);
  }

  /** Asks for notices about a run, and says how an exchange stands. */
  async watch(id: string, interest: Interest): Promise<Watched | undefined> {
    const reply = await this.link.send<Text[] | 'null'>({ op: 'watch', access: 'hint', args: { id, ...interest } });
    if (reply === 'null') return undefined;
    const { archived, ...head } = JSON.parse(reply[0] as string);
    const watched: Watched = { ...head, result: parsed(reply[1]) };
    if (archived && !watched.result) {
      const object = await this.archived.through(
        id,
        async () => undefined,
        (found) => found,
      );
      return object ? standingIn(object, watched.exchange, interest) : this.watch(id, interest);
    }
    const { next } = watched;
    if (next === undefined || interest.role === 'viewers') return watched;
    const following = await this.archived.through(
      id,
      async () =>
        parsed<InputEntry>(await this.link.fetch((redis) => redis.lindex(this.link.keys.transcript(id), next))),
      ({ entries }) => entries[next] as InputEntry | undefined,
    );
    return { ...watched, result: following?.previous ?? null };
  }

  /** Takes a run from whoever has it, for anyone to end. False if there was nothing to stop. */
  stop(id: string, stop: Stop): Promise<boolean> {
    return this.link.ask({ op: 'stop', access: 'small', args: { id, ...stop } });
  }

  /** With a `step`, only if the run has not changed since. */
  retry(
    id: string,
    options: { maxCostUsd?: number; step?: number },
  ): Promise<{ state: 'reopened' | 'refused'; status?: RunStatus; parent?: string } | null> {
    return this.archived.onWhole(id, { op: 'retry', access: 'grow', once: true, args: { id, ...options } });
  }

  /** Removes a run, or while it or its sub-agents' runs are `busy`, stops it and records that it is to be removed. */
  delete(
    id: string,
    ifExpired: boolean,
  ): Promise<{ state: 'deleted' | 'absent' | 'kept' | 'busy' | 'restoring'; children?: string[]; batch?: string }> {
    return this.link.ask({ op: 'delete', access: 'small', args: { id, ifExpired } });
  }

  /** `messages` is JSON. At most `most` may wait. */
  send(
    id: string,
    messages: string,
    { options, ...terms }: { sendId: string; hash: string; most: number; steer?: boolean; options: MessageOptions },
  ): Promise<Continued | null> {
    const payloads = [JSON.stringify(options), messages];
    return this.archived.onWhole(id, { op: 'send', access: 'grow', args: { id, ...terms }, payloads });
  }

  async fork(source: RunControl, { progress, entry, cut, ...given }: Fork): Promise<Continued | null> {
    const { link } = this;
    const staged = cut.length > 0 ? link.inbox.token() : undefined;
    try {
      if (staged) await this.copyOutcomes(source.id, cut, link.keys.stagedOutcomes(staged));
      const run = { ...given.run, results: await this.archived.copyResults(source, given.run.id) };
      const reopenings = source.rowId === undefined ? undefined : source.reopenings;
      return await this.archived.onWhole(source.id, {
        op: 'fork',
        access: 'grow',
        args: { id: source.id, reopenings, staged, ...given, run },
        payloads: [toWellFormedJson(progress), entry],
      });
    } finally {
      if (staged) await link.commands('hint', [['UNLINK', link.keys.stagedOutcomes(staged)]]).catch(() => {});
    }
  }

  async hook(id: string, job: string): Promise<PendingHook | undefined> {
    const { link } = this;
    const [control, result, context] = await link.fetch((redis) =>
      redis.hmget(link.keys.run(id), 'control', `hook:${job}`, 'context'),
    );
    const run = control ? parseControl(control) : undefined;
    const hook = run?.hooks?.[job];
    if (!run || !hook) return undefined;
    return {
      stamp: [run.createdAt, run.seq, hook.reopenings],
      result: parsed(result) as RunResult,
      context: parsed(context),
    };
  }

  async endHook(id: string, job: string): Promise<void> {
    await this.link.send({ op: 'endHook', access: 'small', args: { id, job } });
  }

  private storedOutcome(id: string, callId: string): Promise<{ outcome: Outcome } | undefined> {
    return this.archived.through(
      id,
      async () => parsed<{ outcome: Outcome }>((await readOutcomes(this.link, id, [callId]))[0]),
      ({ wholeResults }) => (Object.hasOwn(wholeResults, callId) ? wholeResults[callId] : undefined),
    );
  }

  /** One at a time and outside any script, because each may be megabytes. */
  private async copyOutcomes(id: string, callIds: string[], key: string): Promise<void> {
    await this.archived.bringBack(id);
    await this.link.commands('grow', [
      ['HSET', key, '', ''],
      ['PEXPIRE', key, STAGING_MS],
    ]);
    for (const callId of callIds) {
      const stored = await this.storedOutcome(id, callId);
      if (stored) await this.link.fetch((redis) => redis.hset(key, callId, toWellFormedJson(stored)));
    }
  }
}
