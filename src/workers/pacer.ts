import { additionOf, likelyTokens, worstCaseUsd } from '../core/estimate.js';
import type { Amounts, CallReport, ModelLimits, PermitRequest } from '../core/pacing.js';
import type { Run } from '../core/run.js';
import type { ModelOutcome } from '../model/call.js';
import type { Store } from '../store/store.js';

const LEARNING_RATE = 0.2;
const FIRST_OUTPUT_GUESS = 500;
const DEFAULT_BLOCK_MS = 1000;
const MIN_PUMP_MS = 10;

/** How far real use has been from the count of new bytes, which knows nothing of the cache or of the reply. */
interface Habit {
  extraInput: number;
  output: number;
}

export interface Forecast {
  permit: PermitRequest;
  /** Learns from what the call used, and says it in the governor's terms. */
  report(outcome: ModelOutcome): CallReport;
}

/** This process's side of the governor: it forecasts what each call will use, and keeps waiting permits moving. */
export class Pacer {
  private readonly habits = new Map<string, Habit>();
  private timer: NodeJS.Timeout | undefined;
  private pumping = false;

  constructor(
    private readonly store: Store,
    private readonly limits: Record<string, ModelLimits> = {},
  ) {}

  forecast(run: Run, agent: string): Forecast {
    const { model, maxTokens } = run.agent;
    const key = `${agent} ${model} ${run.progress.context ? 'later' : 'first'}`;
    const known = this.habits.get(key) ?? { extraInput: 0, output: Math.min(maxTokens, FIRST_OUTPUT_GUESS) };
    const added = likelyTokens(additionOf(run));
    const needs = {
      requests: 1,
      input: Math.max(1, Math.round(added + known.extraInput)),
      output: Math.round(known.output),
    };
    const { requestsPerMinute, inputTokensPerMinute, outputTokensPerMinute } = this.limits[model] ?? {};
    const caps = { requests: requestsPerMinute, input: inputTokensPerMinute, output: outputTokensPerMinute };

    const report = (outcome: ModelOutcome): CallReport => {
      const { setback, allowance } = outcome;
      const usage = setback ? setback.usage : outcome.reply.usage;
      // Cache reads are free of the input limit.
      const input = (usage?.input_tokens ?? 0) + (usage?.cache_creation_input_tokens ?? 0);
      const used: Amounts = { requests: 1, input, output: usage?.output_tokens ?? 0 };
      if (!setback) this.learn(key, { extraInput: input - added, output: used.output });
      const blockMs = setback?.kind === 'throttled' ? (setback.retryAfterMs ?? DEFAULT_BLOCK_MS) : undefined;
      return { allowance, used, blockMs, halt: setback?.kind === 'account' ? setback.message : undefined };
    };
    const worstUsd = (run.budgeted && worstCaseUsd(run)) || undefined;
    return { permit: { model, needs, caps, worstUsd }, report };
  }

  /** Grants what has become affordable, and goes on doing so for as long as permits wait for time to pass. */
  pump(): void {
    if (this.pumping) return;
    this.pumping = true;
    clearTimeout(this.timer);
    this.store.call('pump', {}).then(
      (waitMs) => {
        this.pumping = false;
        if (waitMs !== null) this.timer = setTimeout(() => this.pump(), Math.max(MIN_PUMP_MS, waitMs)).unref();
      },
      () => {
        this.pumping = false;
      },
    );
  }

  private learn(key: string, seen: Habit): void {
    const { extraInput, output } = this.habits.get(key) ?? seen;
    this.habits.set(key, {
      extraInput: extraInput + LEARNING_RATE * (seen.extraInput - extraInput),
      output: output + LEARNING_RATE * (seen.output - output),
    });
  }
}
