import { setTimeout as sleep } from 'node:timers/promises';
import { type ConnectionOptions, Worker, type WorkerOptions } from 'bullmq';
import { messageOf } from '../core/errors.js';
import type { Store } from './store.js';
import type { ToolTerms } from './work.js';

export interface Delivery<Work> {
  work: Work;
  /** Holds the job's lock, and with it the run or the call. */
  token: string;
  /** The reply took so long that another worker may have the job by now. */
  stale: boolean;
}

export interface ConsumerOptions<Work> {
  queue: string;
  slots: number;
  recoveryMs: number;
  tool?: ToolTerms;
  /** The queue has a fleet-wide concurrency, so the end of one job may let another start. */
  capped?: boolean;
  /** Runs each take, when it may be made. */
  guard?<T>(take: () => Promise<T>): Promise<T>;
  /** Must end the job, or leave it to stall. */
  handle(delivery: Delivery<Work>): Promise<void>;
}

const MAX_TAKE = 128;
/** A take is sized to hold the event loop for about this long, so that a tool which computes leaves jobs for others. */
const TAKE_BUDGET_MS = 50;
const IDLE_SECONDS = 2;
const RECONNECT_MS = 500;

/** A lock, and the up to three checks that it takes to find it gone, fit in the time promised. */
export function lockOptions(store: Store, recoveryMs: number): WorkerOptions & { lockDuration: number } {
  return {
    connection: store.connection as ConnectionOptions,
    prefix: `${store.prefix}q`,
    lockDuration: Math.round(recoveryMs * 0.55),
    stalledInterval: Math.round(recoveryMs * 0.12),
    runRetryDelay: RECONNECT_MS,
    skipVersionCheck: true,
  };
}

/** BullMQ's worker without its fetch loop, which takes one job a round trip. It keeps the locks and finds stalled jobs. */
class LockKeeper extends Worker {
  async start(): Promise<void> {
    await this.waitUntilReady();
    this.lockManager.start();
    await this.startStalledCheckTimer();
  }

  async holding(job: string, token: string, work: Promise<void>): Promise<void> {
    this.lockManager.trackJob(job, token, Date.now());
    await work.finally(() => this.lockManager.untrackJob(job, token));
  }
}

/** Works one BullMQ queue, taking as many jobs in one round trip as it has slots free. */
export class Consumer<Work extends { job?: string }> {
  private keeper: LockKeeper;
  private readonly lockMs: number;
  private readonly running = new Set<Promise<void>>();
  private readonly stopping = new AbortController();
  private taking: Promise<unknown> | undefined;
  private takeSize = 4;
  private listening = false;
  private mayHaveJobs = true;
  private poke: (() => void) | undefined;
  /** When Redis last answered a take. */
  answeredAt = Date.now();

  constructor(
    private readonly store: Store,
    private readonly options: ConsumerOptions<Work>,
  ) {
    this.lockMs = lockOptions(store, options.recoveryMs).lockDuration;
    this.keeper = this.createKeeper();
  }

  get busy(): number {
    return this.running.size;
  }

  get full(): boolean {
    return this.running.size >= this.options.slots;
  }

  async start(): Promise<void> {
    while (!this.stopping.signal.aborted) {
      try {
        await this.keeper.start();
        return void this.consume();
      } catch (error) {
        // A refusal, as by an ACL, will not pass.
        if ((error as Error).name === 'ReplyError') throw error;
        // BullMQ never gets over a first connection that failed.
        this.store.log.warn({ queue: this.options.queue, reason: messageOf(error) }, 'Waiting for Redis');
        await Promise.allSettled([this.keeper.close(true), sleep(RECONNECT_MS)]);
        if (!this.stopping.signal.aborted) this.keeper = this.createKeeper();
      }
    }
  }

  /** This process is adding a job. If nothing else is running here, the take travels with that write. */
  expect(): void {
    if (this.running.size > 0) return;
    this.mayHaveJobs = true;
    this.poke?.();
  }

  /** Takes nothing new, and resolves when what it holds has ended. */
  async drain(): Promise<void> {
    this.stopping.abort();
    this.poke?.();
    await this.taking?.catch(() => {});
    await Promise.all(this.running);
  }

  close(): Promise<void> {
    return this.keeper.close(true);
  }

  private createKeeper(): LockKeeper {
    const { store, options } = this;
    const keeper = new LockKeeper(options.queue, null, {
      ...lockOptions(store, options.recoveryMs),
      autorun: false,
      // Crashes are counted by step in the store, where BullMQ would count them for a job's whole life.
      maxStalledCount: Number.MAX_SAFE_INTEGER,
    });
    return keeper.on('error', (error) =>
      store.log.debug({ queue: options.queue, reason: error.message }, 'Queue error'),
    );
  }

  private async consume(): Promise<void> {
    const { signal } = this.stopping;
    while (!signal.aborted) {
      if (this.full || !this.mayHaveJobs) {
        if (!this.full) this.listen();
        await new Promise<void>((resolve) => {
          this.poke = resolve;
        });
        continue;
      }
      const taking = this.options.guard?.(() => this.take()) ?? this.take();
      this.taking = taking;
      const waitMs = await taking.catch((error: unknown) => this.complain(error));
      if (waitMs > 0) await sleep(Math.min(waitMs, IDLE_SECONDS * 1000), undefined, { signal }).catch(() => {});
    }
  }

  /** Blocks on BullMQ's marker. The timeout makes up for a marker that a dying worker has swallowed. */
  private listen(): void {
    if (this.listening) return;
    this.listening = true;
    const heard = (): void => {
      this.listening = false;
      this.mayHaveJobs = true;
      this.poke?.();
    };
    const backend = this.keeper.getBackend();
    backend.waitForJob(IDLE_SECONDS).then(heard, () => setTimeout(heard, 250).unref());
  }

  private async take(): Promise<number> {
    if (this.stopping.signal.aborted) return 0;
    const { queue, slots, tool } = this.options;
    const token = this.store.inbox.token();
    const count = Math.min(this.takeSize, slots - this.running.size);
    const sentAt = Date.now();
    this.mayHaveJobs = false;
    const { work, more, waitMs } = await this.store.call('take', { queue, token, count, lockMs: this.lockMs, tool });
    this.answeredAt = Date.now();
    this.mayHaveJobs ||= more;
    const stale = this.answeredAt - sentAt > this.lockMs / 2;
    const launchedAt = performance.now();
    for (const item of work as unknown as Work[]) this.launch({ work: item, token, stale });
    if (work.length > 0) setImmediate(() => this.resize(work.length, launchedAt));
    return waitMs;
  }

  private resize(jobs: number, launchedAt: number): void {
    const affordable = Math.floor((jobs * TAKE_BUDGET_MS) / (performance.now() - launchedAt));
    this.takeSize = Math.max(1, Math.min(MAX_TAKE, affordable, Math.max(this.takeSize, 4 * jobs)));
  }

  private launch(delivery: Delivery<Work>): void {
    const task: Promise<void> = this.keeper
      .holding(delivery.work.job as string, delivery.token, this.options.handle(delivery))
      .catch((error: unknown) => void this.complain(error))
      .then(() => {
        this.running.delete(task);
        this.mayHaveJobs ||= this.options.capped === true;
        this.poke?.();
      });
    this.running.add(task);
  }

  /** Gives a time to wait, so that a fault does not spin. */
  private complain(error: unknown): number {
    if (!this.store.closed) this.store.log.error({ queue: this.options.queue, err: error }, messageOf(error));
    return 1000;
  }
}
