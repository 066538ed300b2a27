/// <reference path="./linked-lua.d.ts" />
import { fileOf, hot, hotFolder, type Script, whole } from '#lua';
import { messageOf, TurnmillError } from '../core/errors.js';
import { parseJson, toWellFormedJson } from '../core/json.js';
import type { Logger } from '../telemetry/logger.js';
import { addressOf, type Connection, unavailable } from './connection.js';
import { Inbox } from './inbox.js';
import { replicated } from './replicas.js';
import { type Keys, keysUnder } from './schema/index.js';
import { isPassing, isScriptFault, located, otherFormat, redisFull } from './script-errors.js';

/**
 * What an operation does to Redis. A `hint` is a write that may be lost. The other writes wait for replicas, and of
 * those a full Redis takes only the `small` ones, which steer, end or remove work.
 */
export type Access = 'read' | 'hint' | 'small' | 'grow';

export interface Operation {
  /** The name of a function `ops.NAME` in lua/. */
  op: string;
  access: Access;
  args?: object;
  /** Users' data, which Lua never parses. */
  payloads?: string[];
  /** For an operation that would not be safe to send twice. Its first reply is kept, and given again. */
  once?: true;
}

export type Command = (string | number)[];
/** A command, and the reply that it must give. A missing value is `false`. */
export type Guard = { command: Command; reply: string | number | false };

interface Request {
  /** What `main.lua` is told of it. */
  head: { file?: string; op: string; access: Access; args: { commands?: Command[] }; payloads: number; once?: string };
  payloads: string[];
  resolve(reply: never): void;
  reject(error: Error): void;
}

type ScriptCommands = Record<'turnmillHot' | 'turnmillWhole', (argv: string[]) => Promise<unknown[]>>;

/** Few enough that Redis works on one script while this process prepares the next. */
const MAX_BATCH_REQUESTS = 24;
const MAX_BATCH_CHARS = 1_000_000;
const RETRY_MS = 250;
const WARN_EVERY_MS = 10_000;

const takesWork = ({ head }: Request): boolean => head.op === 'take' || head.op === 'claim';

/**
 * How operations reach Redis. Those of one turn of the event loop travel in one script, whichever runs they belong to.
 * A patient link, which is a worker's, repeats an operation until Redis takes it.
 */
export class Link {
  readonly inbox: Inbox;
  readonly keys: Keys;
  closed = false;
  private queued: Request[] = [];
  private queuedChars = 0;
  private readonly unanswered = new Set<Pick<Request, 'reject'>>();
  private warnedAt = 0;

  constructor(
    readonly connection: Connection,
    readonly prefix: string,
    private readonly log: Logger,
    private readonly patient: boolean,
    private readonly replicas: number,
  ) {
    this.inbox = new Inbox(connection, prefix);
    this.keys = keysUnder(prefix);
    connection.defineCommand('turnmillHot', { numberOfKeys: 1, lua: hot.lua });
    connection.defineCommand('turnmillWhole', { numberOfKeys: 1, lua: whole.lua });
    if (patient) connection.on('error', (error: unknown) => this.warn(error));
  }

  /** Gives the reply as Redis gave it. */
  send<Reply>(operation: Operation): Promise<Reply> {
    const { op, access, args = {}, payloads = [] } = operation;
    const head = {
      file: fileOf[op],
      op,
      access,
      args,
      payloads: payloads.length,
      once: operation.once && this.inbox.token(),
    };
    return new Promise((resolve, reject) => this.enqueue({ head, payloads, resolve, reject }));
  }

  /** For an operation whose reply is one JSON value. */
  async ask<Reply>(operation: Operation): Promise<Reply> {
    return parseJson<Reply>(await this.send<string>(operation));
  }

  /** Runs commands in one step, and gives Redis's time with their replies. With a guard that fails, none is run. */
  async commands<Replies extends unknown[]>(
    access: Access,
    commands: Command[],
    { guards = [], once }: { guards?: Guard[]; once?: true } = {},
  ): Promise<{ now: number; replies: Replies; ran: boolean }> {
    const reply = await this.send<[number, Replies?] | string>({
      op: 'commands',
      access,
      args: { commands, guards },
      once,
    });
    const [now, replies] = typeof reply === 'string' ? [0, undefined] : reply;
    return { now, replies: replies ?? ([] as unknown as Replies), ran: replies !== undefined };
  }

  /** The replies to small reads, which see one moment. */
  async read<Replies extends unknown[]>(...commands: Command[]): Promise<Replies> {
    return commands.length === 0
      ? ([] as unknown as Replies)
      : (await this.commands<Replies>('read', commands)).replies;
  }

  /** Reads payloads, which may be large, outside any script. */
  fetch<Reply>(read: (connection: Connection) => Promise<Reply>): Promise<Reply> {
    return new Promise((resolve, reject) => {
      const request = { reject };
      const attempt = (): void => {
        if (this.closed) return void reject(this.explain(undefined));
        this.unanswered.add(request);
        read(this.connection).then(
          (reply) => this.unanswered.delete(request) && resolve(reply),
          (error: unknown) => this.fail(request, error, !messageOf(error).startsWith('WRONGTYPE'), attempt),
        );
      };
      attempt();
    });
  }

  close(): void {
    this.closed = true;
    this.inbox.close();
    this.connection.disconnect();
    for (const request of this.unanswered) request.reject(this.explain(undefined));
    this.unanswered.clear();
  }

  explain(error: unknown): Error {
    if (error instanceof TurnmillError) return error;
    if (/\bOOM\b/.test(messageOf(error))) return redisFull();
    if (error === undefined) return new TurnmillError('closed', 'This connection to Turnmill has been closed.');
    return unavailable(this.connection, error, 'Try again. A submission with the same id is never stored twice.');
  }

  private enqueue(request: Request): void {
    if (this.closed) {
      request.reject(this.explain(undefined));
      return;
    }
    this.unanswered.add(request);
    // Under load it pays to let the other sockets add theirs. With nothing under way, it does not.
    if (this.queued.push(request) === 1)
      (this.unanswered.size > 1 ? setImmediate : process.nextTick)(() => this.flush());
    for (const payload of request.payloads) this.queuedChars += payload.length;
    this.queuedChars += (request.head.args.commands?.length ?? 0) * 500;
    if (this.queued.length >= MAX_BATCH_REQUESTS || this.queuedChars >= MAX_BATCH_CHARS) this.flush();
  }

  private flush(): void {
    if (this.queued.length === 0) return;
    // A take goes last, so that it finds the jobs that the others add while their records are still decoded.
    const requests = this.queued.sort((a, b) => Number(a.head.op === 'take') - Number(b.head.op === 'take'));
    this.queued = [];
    this.queuedChars = 0;
    const heads = requests.map(({ head }) => head);
    const writes = heads.some(({ access }) => access !== 'read');
    const argv = [this.prefix, toWellFormedJson({ inbox: this.inbox.id, writes, requests: heads })];
    for (const { payloads } of requests) for (const payload of payloads) argv.push(payload);
    const isHot = heads.every(({ file }) => file?.startsWith(hotFolder));
    const script = isHot ? hot : whole;
    const run = (): Promise<unknown[]> =>
      (this.connection as unknown as ScriptCommands)[isHot ? 'turnmillHot' : 'turnmillWhole'](argv);
    const needsReplicas = this.replicas > 0 && heads.some(({ access }) => access === 'grow' || access === 'small');
    (needsReplicas ? replicated(this.connection, this.prefix, this.replicas, run) : run()).then(
      (replies) => this.receive(requests, replies, script),
      (error: unknown) => {
        const lasting = this.lastingFault(messageOf(error), script);
        for (const request of requests) this.fail(request, lasting ?? error, !lasting, () => this.enqueue(request));
      },
    );
  }

  private lastingFault(message: string, script: Script): Error | undefined {
    const format = message.match(/\bFORMAT (\d+)/)?.[1];
    if (format) return otherFormat(Number(format));
    return isScriptFault(message) ? new Error(located(message, script)) : undefined;
  }

  /** Work that has been taken and runs that are woken go ahead, so that their next steps need not wait for the rest. */
  private receive(requests: Request[], replies: unknown[], script: Script): void {
    const [wakeUps, faults] = replies.slice(requests.length) as string[];
    const othersWait = Boolean(wakeUps) || requests.some(takesWork);
    const later: (() => void)[] = [];
    for (const [index, request] of requests.entries()) {
      const reply = replies[index];
      if (typeof reply === 'string' && reply.startsWith('!')) {
        const error = new Error(`${request.head.op}: ${located(reply.slice(1), script)}`);
        this.fail(request, error, isPassing(reply), () => this.enqueue(request));
        continue;
      }
      this.unanswered.delete(request);
      if (othersWait && !takesWork(request)) later.push(() => request.resolve(reply as never));
      else request.resolve(reply as never);
    }
    if (later.length > 0)
      setImmediate(() => {
        for (const resolve of later) resolve();
      });
    if (wakeUps) this.inbox.deliver(wakeUps);
    if (faults) this.report(faults, script);
  }

  private report(faults: string, script: Script): void {
    for (const { id, message } of JSON.parse(faults) as { id: string; message: string }[]) {
      this.log.error({ id, reason: located(message, script) }, 'A stored record cannot be used, and is passed over');
    }
  }

  private fail(request: Pick<Request, 'reject'>, error: unknown, isPassing: boolean, again: () => void): void {
    if (isPassing && this.patient && !this.closed) {
      this.warn(error);
      setTimeout(again, RETRY_MS).unref();
      return;
    }
    this.unanswered.delete(request);
    request.reject(isPassing ? this.explain(error) : (error as Error));
  }

  private warn(error: unknown): void {
    if (this.closed || Date.now() - this.warnedAt < WARN_EVERY_MS) return;
    this.warnedAt = Date.now();
    this.log.warn({ reason: messageOf(error) }, `Waiting for ${addressOf(this.connection)}`);
  }
}
