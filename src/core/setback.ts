import type { BetaMessage, BetaUsage } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { additionOf, likelyTokens, worstCaseUsd } from './estimate.js';
import { billOf } from './reply.js';
import { type Progress, type Run, withBill, withCutOff } from './run.js';

/** A model call that gave no reply. */
export interface Setback {
  /**
   * `transient`: try again, a few times. `throttled`: the governor says when. `account`: a person must add credit or a
   * key, so keep the run until then. `permanent` and `too_long`: the request can never succeed. `aborted`:
   * Turnmill itself hung up.
   */
  kind: 'transient' | 'throttled' | 'account' | 'permanent' | 'too_long' | 'aborted';
  message: string;
  retryAfterMs?: number;
  /** The limit on input tokens a minute, when the request was throttled with all of it unused. */
  unusedLimit?: number;
  /** What a broken stream had used by then. */
  usage?: BetaUsage;
  /** The call was cut off, and the API may have billed up to this many tokens of output that nobody saw. */
  unseenTokens?: number;
}

export type ModelAnswer = { reply: BetaMessage; setback?: undefined } | { setback: Setback };

export interface RetryPolicy {
  maxRetries: number;
  /** From 0 to 1. */
  jitter: number;
}

const MAX_THROTTLES = 500;
/** A request that is larger than the rate limit itself is throttled for ever, and each try stops the whole fleet. */
const MAX_OVERSIZE_THROTTLES = 3;

export function backoffMs(failures: number, firstMs: number, maxMs: number, jitter: number): number {
  return Math.round(Math.min(maxMs, firstMs * 2 ** (failures - 1)) * (1 - jitter / 4));
}

function react(run: Run, setback: Setback, policy: RetryPolicy, now: number): Partial<Progress> {
  const { progress } = run;
  const { message, unusedLimit } = setback;
  const setbacks = { failures: 0, throttles: 0, halts: 0, ...progress.setbacks };
  switch (setback.kind) {
    case 'aborted':
      return {};
    case 'permanent':
      return { ending: { error: { code: 'model_error', message } } };
    case 'too_long':
      return { ending: { error: { code: 'context_window', message } } };
    case 'throttled':
      if (++setbacks.throttles >= MAX_OVERSIZE_THROTTLES && unusedLimit) {
        const tokens = (progress.context?.tokens ?? 0) + likelyTokens(additionOf(run));
        const problem = `The request has about ${tokens} tokens, and the rate limit is ${unusedLimit} a minute. Shorten the input, or have the limit raised.`;
        if (tokens > unusedLimit) return { ending: { error: { code: 'model_error', message: problem } } };
      }
      if (setbacks.throttles < MAX_THROTTLES) return { setbacks };
      return { ending: { error: { code: 'model_error', message: `Rate limited ${MAX_THROTTLES} times: ${message}` } } };
    case 'account': {
      const delayMs = backoffMs(++setbacks.halts, 2000, 300_000, policy.jitter);
      const excusedMs = (progress.excusedMs ?? 0) + delayMs;
      return { setbacks, excusedMs, delay: { until: now + delayMs, waiting: { code: 'account', message } } };
    }
    case 'transient': {
      if (++setbacks.failures > policy.maxRetries) {
        return { ending: { error: { code: 'model_error', message: `${message} (tried ${setbacks.failures} times)` } } };
      }
      const delayMs = Math.max(setback.retryAfterMs ?? 0, backoffMs(setbacks.failures, 500, 60_000, policy.jitter));
      const waiting = { code: 'model_retry', message: `The model call will be tried again: ${message}` } as const;
      return { setbacks, delay: { until: now + delayMs, waiting } };
    }
  }
}

export function withSetback(run: Run, setback: Setback, policy: RetryPolicy, now: number): Run {
  const { progress } = run;
  const { usage, unseenTokens } = setback;
  const totals = withBill(progress.totals, usage && billOf(run, usage));
  const after = { ...run, progress: { ...progress, totals, delay: undefined, ...react(run, setback, policy, now) } };
  if (!unseenTokens || !run.budgeted) return after;
  const inputUsd = usage ? worstCaseUsd(run, 0) : 0;
  return withCutOff(after, (worstCaseUsd(run, unseenTokens) ?? 0) - (inputUsd ?? 0));
}
