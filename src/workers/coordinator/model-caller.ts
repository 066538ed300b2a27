import type { BetaToolUseBlock } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { timeLeftOf } from '../../core/next.js';
import type { TextNotice, Voice } from '../../core/notices.js';
import { onceFor } from '../../core/once.js';
import type { PermitRequest } from '../../core/pacing.js';
import { withReply } from '../../core/reply.js';
import { requestOf } from '../../core/request.js';
import { NO_USAGE, type Usage } from '../../core/result.js';
import { type Run, type Totals, totalsSince } from '../../core/run.js';
import { needsPerson, type Setback, withSetback } from '../../core/setback.js';
import { takesSteeringBefore } from '../../core/steering.js';
import { waitsOfTurn } from '../../core/turn-waits.js';
import type { Effects } from '../../engine/drive.js';
import type { Lease } from '../../engine/lease.js';
import type { Account, Accounts } from '../../model/accounts.js';
import { callModel, countTokens, type ModelOutcome } from '../../model/call.js';
import { DEFAULT_RETRIES, type Model } from '../../model/client.js';
import { RequestEncoder } from '../../model/encode.js';
import { toSetback } from '../../model/failures.js';
import type { Store } from '../../store/store.js';
import type { Outages } from '../outages.js';
import type { Shutdown } from '../shutdown.js';
import { EarlyCalls } from './early-calls.js';
import type { Forecast, Pacer } from './pacer.js';

const statsFieldsOf = onceFor(({ model }: Run['agent']) => ({
  cost: `costUsd ${model}`,
  time: `modelMs ${model}`,
  tokens: (Object.keys(NO_USAGE) as (keyof Usage)[]).map((kind) => ({ kind, field: `tokens ${model} ${kind}` })),
}));

/** Gets a run its next reply: the permit, then the call or the pool's delivery, and what came of it. */
export class ModelCaller {
  private readonly encoders = new WeakMap<Lease, RequestEncoder>();

  constructor(
    private readonly store: Store,
    private readonly accounts: Accounts,
    private readonly pacer: Pacer,
    private readonly outages: Outages,
    private readonly shutdown: Shutdown,
  ) {}

  /** False when the permit must be waited for. */
  async ask(lease: Lease, agent: string, effects: Effects): Promise<boolean> {
    const { group } = lease.run;
    const account = this.accounts.known(group) ?? (await this.accounts.of(group).catch(toSetback));
    const forecast = this.forecast(lease.run, agent, account);
    if (!lease.permit) await lease.commit({ permit: forecast.permit });
    const { permit, batch } = lease;
    // The update may show that the run is out of time. A reply that has been paid for is taken all the same.
    if (!lease.held || (timeLeftOf(lease.run) <= 0 && permit !== 'delivered')) return true;
    if (takesSteeringBefore(lease.run, { type: 'callModel' })) return true;
    if (!permit) {
      this.pacer.pump();
      return false;
    }
    lease.permit = undefined;
    const [startedAt, waits] = [lease.now(), waitsOfTurn(lease.waited, lease.run.progress.delay?.waiting)];
    const noteFailure = batch && this.outages.begin(batch, `the model ${lease.run.agent.model}`);
    const outcome: ModelOutcome | undefined =
      permit === 'delivered'
        ? await this.store.turns.deliveredAnswer(lease.run.id)
        : await this.call(lease, account, effects);
    if (!outcome) return true;
    const { setback } = outcome;
    const policy = { maxRetries: 'kind' in account ? DEFAULT_RETRIES : account.maxRetries, jitter: Math.random() };
    const before = lease.run.progress.totals;
    lease.report = forecast.report(outcome);
    lease.run = setback
      ? withSetback(lease.run, setback, policy, lease.now())
      : withReply(lease.run, outcome.reply, startedAt, lease.now(), waits);
    this.count(lease.run, before, setback?.kind ?? 'ok', lease.now() - startedAt, account);
    if (setback?.kind === 'account') this.accounts.forget(group);
    if (setback?.kind === 'transient') await noteFailure?.(setback.message, lease.run.progress.ending !== undefined);
    if (setback && setback.kind !== 'aborted') {
      const { kind, message: reason, code: apiCode, requestId } = setback;
      if (needsPerson(lease.run, setback)) lease.report.halt = reason;
      const level = lease.report.halt ? 'warn' : 'info';
      this.store.log[level]({ runId: lease.run.id, kind, reason, apiCode, requestId }, 'Model call failed');
    }
    return true;
  }

  /** A budget's worst case depends on the results, and the pool reads them from the stored transcript. */
  nextPermit(run: Run, agent: string): PermitRequest | undefined {
    const account = run.budgeted || run.economy ? undefined : this.accounts.known(run.group);
    return account && this.forecast(run, agent, account).permit;
  }

  async countTokens(lease: Lease): Promise<void> {
    const account = await this.accounts.of(lease.run.group).catch(() => undefined);
    const countedTokens = account ? await countTokens(account, requestOf(lease.run)) : null;
    lease.run = { ...lease.run, countedTokens };
  }

  /** The groups that have no account share a governor, so that their tries use up nobody's rate. */
  private forecast(run: Run, agent: string, account: Account | Setback): Forecast {
    return this.pacer.forecast(run, agent, 'kind' in account ? 'none' : account.isApart ? account.id : undefined);
  }

  private count(run: Run, before: Totals, outcome: string, ms: number, account: Account | Setback): void {
    const {
      agent: { model },
      progress,
      economy,
    } = run;
    const { stats } = this.store;
    const { usage, costUsd } = totalsSince(before, progress.totals);
    stats.add(`requests ${model} ${outcome}`);
    const fields = statsFieldsOf(run.agent);
    stats.add(fields.cost, costUsd ?? 0);
    for (const { kind, field } of fields.tokens) stats.add(field, usage[kind]);
    if (outcome !== 'ok' || economy) return;
    stats.time(fields.time, ms);
    if ('kind' in account || !account.isApart) return;
    // What a group's own account has used is no part of the common rate limit.
    const used = { requests: 1, input: usage.inputTokens + usage.cacheWriteTokens, output: usage.outputTokens };
    for (const [dimension, amount] of Object.entries(used)) stats.add(`apart ${model} ${dimension}`, amount);
  }

  private async call(lease: Lease, model: Model | Setback, effects: Effects): Promise<ModelOutcome> {
    if ('kind' in model) return { setback: model };
    const { run } = lease;
    const controller = new AbortController();
    const hangUp = (): void => controller.abort();
    const timer = run.agent.timeoutMs === undefined ? undefined : setTimeout(hangUp, lease.timeLeftMs + 2);
    const unlisten = this.shutdown.forced.listen(hangUp);

    const attempt = lease.step;
    const soFar = { thinking: '', text: '' };
    const send = (viewer: string, voice: Voice, offset: number, text: string): void => {
      const notice: TextNotice = { type: 'text', voice, entry: run.entries.length, attempt, offset, text };
      this.store.inbox.sendSoon(viewer, run.id, 'event', JSON.stringify(notice));
    };
    lease.onLost = hangUp;
    lease.onViewer = (viewer) => {
      if (soFar.thinking) send(viewer, 'thinking', 0, soFar.thinking);
      send(viewer, 'text', 0, soFar.text);
    };
    const onText = (text: string, voice: Voice): void => {
      for (const viewer of lease.viewers) send(viewer, voice, soFar[voice].length, text);
      soFar[voice] += text;
    };

    const early = run.agent.callable.some(({ readOnly }) => readOnly) ? new EarlyCalls(lease, effects) : undefined;
    const onCall = early && ((call: BetaToolUseBlock) => early.offer(call));
    if (!this.encoders.has(lease)) this.encoders.set(lease, new RequestEncoder());
    const outcome = await callModel(model, requestOf(run), {
      stream: run.agent.stream,
      encoder: this.encoders.get(lease),
      controller,
      onText,
      onCall,
    });
    this.store.inbox.flush();
    if (early) await early.end();
    lease.onLost = lease.onViewer = undefined;
    clearTimeout(timer);
    unlisten();
    return outcome;
  }
}
