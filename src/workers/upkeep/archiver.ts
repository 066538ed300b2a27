import type { ReadyConfig } from '../../config/config.js';
import { messageOf } from '../../core/errors.js';
import { archiveStep, type Step } from '../../engine/archiving.js';
import type { Store } from '../../store/store.js';
import { within } from '../shutdown.js';

export const ARCHIVE_TICK_MS = 250;
const AT_ONCE = 256;
/** A step mostly waits, for Redis, the disk or a busy event loop, so a backlog is worked off by several at once. */
const EXTRA_STEPS = 3;
/** After a failure, or when there has been nothing to do for as long and no run is about to finish. */
const REST_MS = 1000;
const ASKING_MS = 2000;
const FINISH_MS = 5000;
/** An idle time that every item has had, even one that is put off for a moment. */
const EVERYTHING = -60_000;
const SLOW_MS = 10_000;
/** A problem that its worker no longer reports stops showing. */
const SHOWN_MS = 60_000;

/**
 * A worker's share of the archiving. Every worker that can reach the archive takes part, and not only the leader, which
 * may be one that cannot. A failing archive does not make a worker unhealthy: its runs go on, and stay in Redis.
 */
export class Archiver {
  private problem: string | undefined;
  /** The last step failed and wrote nothing. An object that fails among others does not slow them. */
  private isStuck = false;
  private hasArchive = false;
  private workedAt = Date.now();
  private restsUntil = 0;
  private lastStepMs = 0;
  private step: Promise<unknown> = Promise.resolve();
  private readonly extraSteps = new Set<Promise<unknown>>();
  private isFinishing = false;

  constructor(
    private readonly store: Store,
    private readonly config: ReadyConfig,
  ) {}

  /** So that the first large result finds the archive on record. One that is slow does not hold up the start. */
  async start(): Promise<void> {
    if (this.config.archive)
      this.hasArchive = Boolean(await within(ASKING_MS, this.store.archive.place.find({ records: true })));
  }

  /** True when more is due at once. */
  async tick(): Promise<boolean> {
    if (Date.now() < this.restsUntil) return false;
    const step = this.attempt(this.config.archiveAfterMs);
    this.step = step;
    const outcome = await step;
    if (outcome !== 'idle') this.workedAt = Date.now();
    else if (await this.mayRest()) this.restsUntil = Date.now() + REST_MS;
    if (outcome === 'more') this.catchUp();
    return outcome === 'more';
  }

  /** The last worker to leave archives what has finished, idle or not, because nobody else would. */
  async finish(): Promise<void> {
    this.isFinishing = true;
    if (!this.hasArchive) return;
    const roster = await within(ASKING_MS, this.store.fleet.roster());
    const finishAll = async (): Promise<void> => {
      await Promise.all([this.step, ...this.extraSteps]);
      while (roster?.workers.length === 0 && (await this.attempt(EVERYTHING)) !== 'idle');
    };
    if (roster) await within(FINISH_MS, finishAll());
  }

  private async mayRest(): Promise<boolean> {
    if (this.isStuck || !this.hasArchive) return true;
    return Date.now() - this.workedAt > REST_MS && !(await this.store.archive.work.isAnyRunning().catch(() => false));
  }

  private catchUp(): void {
    while (this.extraSteps.size < EXTRA_STEPS && !this.isStuck && !this.isFinishing) {
      const step = this.attempt(this.config.archiveAfterMs).then((outcome) => {
        this.extraSteps.delete(step);
        if (outcome === 'more') this.catchUp();
      });
      this.extraSteps.add(step);
    }
  }

  private async attempt(idleMs: number): Promise<Step['outcome']> {
    const { store, config } = this;
    const startedAt = Date.now();
    const slow = setInterval(
      () => this.report(`The archive has taken over ${SLOW_MS / 1000} s to answer.`),
      SLOW_MS,
    ).unref();
    try {
      const isFound = await store.archive.place.find({ records: true });
      this.hasArchive = isFound !== undefined;
      // An archive that is slow gets as long as it needs, and one that is stuck is tried with a single object.
      const leaseMs = Math.max(config.recoveryMs, 4 * this.lastStepMs);
      const { outcome, failure }: Step = isFound
        ? await archiveStep(store, { idleMs, leaseMs, count: this.isStuck ? 1 : AT_ONCE })
        : { outcome: 'idle' };
      if (outcome !== 'idle') this.lastStepMs = Date.now() - startedAt;
      this.isStuck = false;
      this.report(failure ? messageOf(failure) : undefined);
      return outcome;
    } catch (error) {
      this.isStuck = true;
      this.report(messageOf(error));
      return 'idle';
    } finally {
      clearInterval(slow);
    }
  }

  private report(problem: string | undefined): void {
    const { store } = this;
    if (store.closed || (!problem && !this.problem)) return;
    if (!problem) store.log.info('The archive works again.');
    else if (!this.problem) store.log.error(`What the archive refuses waits in Redis. ${problem}`);
    this.problem = problem;
    store.archive.place.report(problem, SHOWN_MS).catch(() => {});
  }
}
