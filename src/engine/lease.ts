import { randomUUID } from 'node:crypto';
import { withOutcomes } from '../core/answers.js';
import { timeLeftOf } from '../core/next.js';
import type { CallReport } from '../core/pacing.js';
import { type Progress, type Run, type Totals, totalsSince } from '../core/run.js';
import { openCallsOf } from '../core/transcript.js';
import { rulesOf } from '../core/waits.js';
import type { Holder } from '../store/holder.js';
import type { NoticeKind } from '../store/inbox.js';
import type { StoredRun, Update } from '../store/replies.js';
import type { RunControl, Spending } from '../store/schema/index.js';
import { billOf, spendingOf } from '../store/spending.js';
import type { Store } from '../store/store.js';
import type { Commit, Parking } from '../store/turns.js';
import { activeTrace } from '../telemetry/spans.js';

/** A wait that is shorter than this keeps the run in memory. A longer one parks it, and frees its slot. */
const LINGER_MS = 1000;
const SHORTEST_LINGER_MS = 10;

export type Action = Pick<Commit, 'permit' | 'nextPermit' | 'calls' | 'early' | 'finish' | 'steer'>;
export type Dispatching = Action & Required<Pick<Action, 'calls'>>;

function spentBetween(before: Totals, after: Totals): Spending | undefined {
  if (before.usage === after.usage && before.turns === after.turns) return undefined;
  const { usage, costUsd, turns } = totalsSince(before, after);
  const cutOffs = (after.cutOffs ?? 0) - (before.cutOffs ?? 0);
  const cutOff = cutOffs > 0 && { cutOffs, cutOffUsd: (after.cutOffUsd ?? 0) - (before.cutOffUsd ?? 0) };
  return { turns, ...cutOff, ...spendingOf({ usage, costUsd }) };
}

/**
 * The ownership of one run, and its state in memory. Changes gather in `run` and are stored with the next commit. Once
 * `held` is false the run is parked, finished or another's, and nothing done here has any effect.
 */
export class Lease {
  held = true;
  run: Run;
  /** Goes with the next commit. */
  report: CallReport | undefined;
  /** The latest update came with a permit, or with a Message Batch's reply. */
  permit: 'granted' | 'delivered' | undefined;
  viewers: string[] = [];
  /** What the run has waited for since its last reply. */
  waited: Update['waited'];
  /** Its batch, and how often that has been resumed. */
  batch: { key: string; resumes: number } | undefined;
  /** Called when the run is taken away, or when someone starts to view it. */
  onLost: (() => void) | undefined;
  onViewer: ((viewer: string) => void) | undefined;
  step: number;
  /** The ids of the calls that have started while their reply streams, and how often such calls have been dropped. */
  early: string[] = [];
  earlyDrops = 0;
  /** The run's record, as it was when the run was taken. */
  readonly control: RunControl;
  /** Signs its completion tokens. It is stored with the run's first calls. */
  secret: string | undefined;
  private saved: { entries: number; progress: Progress };
  private apart: string[] = [];
  private clockOffset = Number.NEGATIVE_INFINITY;
  /** When `run.spentMs` was read, by Redis's clock. */
  private updatedAt = 0;
  /** A wake-up that has not been acted on. It holds an update, or is empty if that must be asked for. */
  private wakeUp: string | undefined;
  /** Word has come that the run is another's, and Redis has yet to confirm it. */
  private doubted = false;
  private isLongWait = false;
  private stopLingering: (() => void) | undefined;
  private readonly unlisten: () => void;

  constructor(
    private readonly store: Store,
    readonly holder: Holder,
    { control, update }: StoredRun,
    run: Run,
    /** The definition to store with the exchange's first commit. */
    private pin?: Commit['pin'],
  ) {
    this.run = run;
    this.step = control.step;
    this.control = control;
    this.secret = control.secret;
    this.saved = { entries: run.entries.length, progress: run.progress };
    this.absorb(update);
    this.unlisten = store.inbox.listen(holder.token, holder.id, (kind, body) => this.hear(kind, body));
  }

  /** By Redis's clock. */
  now(): number {
    return Date.now() + this.clockOffset;
  }

  /** How soon the run could reach its time limit, if all the time since the last update has counted. */
  get timeLeftMs(): number {
    return timeLeftOf(this.run) - (this.now() - this.updatedAt);
  }

  /** The run's last owner died. */
  get followsCrash(): boolean {
    return this.control.crashes !== undefined;
  }

  get isUnsaved(): boolean {
    return this.run.progress !== this.saved.progress || this.report !== undefined;
  }

  /** False if the run is no longer this lease's. */
  async commit(action: Action = {}): Promise<boolean> {
    const { entries, progress, agent, stop, depth } = this.run;
    const secret = !this.secret && action.calls ? randomUUID() : undefined;
    const sentAt = Date.now();
    if (action.early) this.early.push(...(action.calls ?? []).map(({ call }) => call.id));
    const update = await this.store.turns.commit(this.holder, {
      early: action.early ?? this.settleEarly(),
      step: this.step,
      progress,
      entries: entries.slice(this.saved.entries),
      apart: this.apart,
      pin: this.pin,
      timeoutMs: agent.timeoutMs,
      secret,
      span: activeTrace(),
      // Only a group and the runs above it keep a sum of what a run spends.
      spent: this.control.group || depth ? spentBetween(this.saved.progress.totals, progress.totals) : undefined,
      report: this.report,
      isStopping: stop !== undefined,
      ...action,
    });
    if (!update) {
      this.lose();
      return false;
    }
    if (action.finish && !update.steers) this.end();
    this.step = update.step;
    this.secret ??= secret;
    this.saved = { entries: entries.length, progress };
    this.pin = this.report = undefined;
    this.absorb(update);
    // This process may have been frozen, or its reply held up, while another took the run and asked the model.
    if (this.permit && (this.doubted || Date.now() - sentAt > LINGER_MS)) await this.confirm();
    return true;
  }

  /** Returns when there may be something new to decide on, or with the run parked. `keep` forbids parking. */
  async wait(parking: Parking): Promise<void> {
    if (this.isUnsaved) return void (await this.commit());
    const delayMs = (parking.delay?.endsAt ?? Number.POSITIVE_INFINITY) - this.now();
    const isLong = this.isLongWait || (parking.delay !== undefined && delayMs > LINGER_MS);
    if (this.wakeUp === undefined && (parking.keep || !isLong)) await this.linger(Math.min(delayMs, this.timeLeftMs));
    const { wakeUp } = this;
    this.wakeUp = undefined;
    if (wakeUp) {
      const update = await this.store.turns.readNotice(this.holder.id, wakeUp);
      if (update?.step === this.step && !this.doubted) this.absorb(update);
      return;
    }
    const update = await this.store.turns.park(this.holder, { ...parking, keep: parking.keep || wakeUp === '' });
    if (update) this.absorb(update);
    else this.end();
  }

  /** Puts the run back on its queue, for another worker. */
  async handBack(): Promise<void> {
    if (this.isUnsaved) await this.commit();
    await this.store.turns.park(this.holder, { handBack: true });
    this.end();
  }

  /** Makes a wait in memory end at once. */
  nudge(): void {
    this.stopLingering?.();
  }

  end(): void {
    this.held = false;
    this.unlisten();
  }

  /** The calls that started early are kept only if they are the first of the reply that is being stored. */
  private settleEarly(): 'keep' | undefined {
    if (this.early.length === 0) return undefined;
    const open = openCallsOf(this.run.entries);
    const areKept = this.early.splice(0).every((id, index) => open[index]?.id === id);
    if (!areKept) this.earlyDrops++;
    return areKept ? 'keep' : undefined;
  }

  /** Asks whether the run is still held. */
  private async confirm(): Promise<void> {
    this.doubted = false;
    if (!(await this.store.turns.park(this.holder, { keep: true }))) this.lose();
  }

  /** Also ends a model call that is under way. */
  private lose(): void {
    this.end();
    this.onLost?.();
  }

  private async linger(ms: number): Promise<void> {
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.stopLingering = resolve;
      timer = setTimeout(resolve, Math.min(LINGER_MS, Math.max(SHORTEST_LINGER_MS, ms + 2)));
    });
    clearTimeout(timer);
    this.stopLingering = undefined;
  }

  private absorb(update: Update): void {
    const { now, state, waiting, spentMs, outageEndedAt, resumes, outcomes } = update;
    // An update is as old as its trip, so the freshest shows Redis's clock best.
    this.clockOffset = Math.max(this.clockOffset, now - Date.now());
    this.updatedAt = now;
    this.waited = update.waited;
    this.permit = state === 'ready' ? undefined : state;
    this.isLongWait = waiting !== undefined && rulesOf(waiting).isLong === true;
    this.viewers = Object.entries(update.viewers ?? {}).flatMap(([token, lapsesAt]) => (lapsesAt > now ? token : []));
    this.batch = resumes === undefined ? undefined : { key: this.control.group as string, resumes };
    const budgeted = update.budgeted ?? this.run.budgeted;
    const delegated = update.delegated && billOf(update.delegated);
    this.run = {
      ...this.run,
      spentMs,
      outageEndedAt,
      delegated,
      budgeted,
      economy: update.economy === true,
      isSteered: update.steers !== undefined,
    };
    if (!outcomes) return;
    this.apart = update.apart ?? [];
    this.run = withOutcomes(this.run, outcomes);
  }

  private hear(kind: NoticeKind, body: string): void {
    if (kind === 'viewed') {
      if (!this.viewers.includes(body)) this.viewers.push(body);
      this.onViewer?.(body);
      return;
    }
    if (kind === 'left') {
      this.viewers = this.viewers.filter((viewer) => viewer !== body);
      return;
    }
    if (kind === 'lost') {
      this.doubted = true;
      this.permit = undefined;
      this.onLost?.();
    }
    // Nothing else would tell a model call that its run was canceled meanwhile.
    if (kind === 'gap' && this.onLost) this.confirm().catch(() => {});
    this.wakeUp = kind === 'wake' ? body : '';
    this.nudge();
  }
}
