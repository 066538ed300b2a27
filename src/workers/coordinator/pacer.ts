import type { BetaUsage } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { additionOf, likelyTokens, worstCaseUsd } from '../../core/estimate.js';
import { Governor, type Observation } from '../../core/governor.js';
import { rateLimitOf } from '../../core/models.js';
import { onceFor } from '../../core/once.js';
import type { CallReport, ModelLimits, PermitRequest } from '../../core/pacing.js';
import { cacheTtlOf } from '../../core/request.js';
import type { Run } from '../../core/run.js';
import type { ModelOutcome } from '../../model/call.js';
import type { Store } from '../../store/store.js';

const OUTPUT_GUESS = 500;
/** No model caches a shorter prefix. */
const MIN_CACHED_TOKENS = 512;
const DEFAULT_BLOCK_MS = 1000;
const MIN_PUMP_MS = 10;

type Limit = Pick<PermitRequest, 'model' | 'caps'>;

export interface Forecast {
  permit: PermitRequest;
  report(outcome: ModelOutcome): CallReport;
}

const tokensOfPrefix = onceFor(({ system, tools }: Run['agent']): number => JSON.stringify([system, tools]).length / 4);

/** The part of a first request that is the same for all of an agent's runs, if it is long enough to be cached. */
function sharedTokens(run: Run): number {
  if (run.progress.context || !cacheTtlOf(run)) return 0;
  const tokens = tokensOfPrefix(run.agent);
  return tokens >= MIN_CACHED_TOKENS ? Math.floor(tokens) : 0;
}

/** Cache reads are free of the input limit. */
function tokensOf(
  counts: Pick<BetaUsage, 'input_tokens' | 'cache_creation_input_tokens' | 'output_tokens'> | undefined,
): { input: number; output: number } {
  return {
    input: (counts?.input_tokens ?? 0) + (counts?.cache_creation_input_tokens ?? 0),
    output: counts?.output_tokens ?? 0,
  };
}

function observe(outcome: ModelOutcome, shared: number): Observation {
  const { setback, allowance, hidesLimits } = outcome;
  const usage = setback ? setback.usage : outcome.reply.usage;
  const own = tokensOf(usage);
  const isThrottled = setback?.kind === 'throttled';
  const used = { requests: isThrottled ? 0 : 1, ...own };
  // A compaction's tokens are not in the top-level counts, and say nothing of the next call.
  for (const step of usage?.iterations ?? []) {
    if (step.type !== 'compaction') continue;
    used.input += tokensOf(step).input;
    used.output += tokensOf(step).output;
  }
  if (isThrottled) return { allowance, used, blockMs: setback.retryAfterMs ?? DEFAULT_BLOCK_MS, code: setback.code };
  if (setback) return { allowance, used, wasInvalid: ['permanent', 'content', 'too_long'].includes(setback.kind) };
  const writtenForAll = usage?.cache_read_input_tokens ? 0 : Math.min(usage?.cache_creation_input_tokens ?? 0, shared);
  return { allowance, used, hidesLimits, typical: { input: own.input - writtenForAll, output: own.output } };
}

/** Of the config's limits for the models that share a governor, the lowest hold. */
function capsOf(limits: Record<string, ModelLimits>, governed: string, speed: unknown): PermitRequest['caps'] {
  const shared = Object.entries(limits).filter(([model]) => rateLimitOf(model, speed) === governed);
  const lowest = (name: keyof ModelLimits): number | undefined =>
    shared.flatMap(([, each]) => each[name] ?? []).sort((a, b) => a - b)[0];
  return {
    requests: lowest('requestsPerMinute'),
    input: lowest('inputTokensPerMinute'),
    output: lowest('outputTokensPerMinute'),
  };
}

/** This process's side of the governor: it puts calls in the governor's terms, and keeps waiting permits moving. */
export class Pacer {
  private timer: NodeJS.Timeout | undefined;
  private pumping = false;
  private readonly known = new Map<string, Limit>();
  private readonly governors = new Map<string, Governor>();

  constructor(
    private readonly store: Store,
    private readonly limits: Record<string, ModelLimits> = {},
  ) {}

  /** `account` names one that has a governor of its own. */
  forecast(run: Run, agent: string, account?: string): Forecast {
    const { maxTokens } = run.agent;
    const { model, caps } = this.limitOf(run.agent);
    const shared = sharedTokens(run);
    const permit: PermitRequest = {
      model: account ? `${model}#${account}` : model,
      kind: `${agent} ${run.progress.context ? 'later' : 'first'}`,
      newTokens: likelyTokens(additionOf(run)),
      outputGuess: Math.min(maxTokens, OUTPUT_GUESS),
      sharesPrefix: shared > 0 || undefined,
      caps,
      worstUsd: run.budgeted ? (worstCaseUsd(run) ?? 0) : undefined,
    };
    const governor = this.governors.get(permit.model) ?? new Governor();
    this.governors.set(permit.model, governor);
    return { permit, report: (outcome) => governor.report(permit, observe(outcome, shared)) };
  }

  private limitOf({ model, params: { speed } }: Run['agent']): Limit {
    const name = speed ? `${model} ${speed}` : model;
    let limit = this.known.get(name);
    if (!limit) {
      const governed = rateLimitOf(model, speed);
      limit = { model: governed, caps: capsOf(this.limits, governed, speed) };
      this.known.set(name, limit);
    }
    return limit;
  }

  /** Grants what has become affordable, and goes on doing so for as long as permits wait for time to pass. */
  pump(): void {
    if (this.pumping) return;
    this.pumping = true;
    clearTimeout(this.timer);
    const again = (waitMs: number | null): void => {
      this.pumping = false;
      if (waitMs !== null) this.timer = setTimeout(() => this.pump(), Math.max(MIN_PUMP_MS, waitMs)).unref();
    };
    this.store.turns.pump().then(again, () => again(null));
  }
}
