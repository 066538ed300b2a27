import { ApiError } from './errors.js';

/** Each applies to every model separately. */
export interface Limits {
  requestsPerMinute?: number;
  inputTokensPerMinute?: number;
  outputTokensPerMinute?: number;
  /** How many seconds' worth may be spent at once. 60 by default. */
  burstSeconds?: number;
}

type Resource = 'requests' | 'input-tokens' | 'output-tokens';

/** Refills continuously, and may be overdrawn. */
class Bucket {
  readonly perMinute: number;
  readonly capacity: number;
  #level: number;
  #levelAt = Date.now();

  constructor(perMinute: number, burstSeconds: number) {
    this.perMinute = perMinute;
    this.capacity = Math.max(1, (perMinute * burstSeconds) / 60);
    this.#level = this.capacity;
  }

  get level(): number {
    return Math.min(this.capacity, this.#level + ((Date.now() - this.#levelAt) * this.perMinute) / 60_000);
  }

  /** An amount above the capacity needs only a full bucket, or it could never pass. */
  msUntil(amount: number): number {
    return Math.max(0, ((Math.min(amount, this.capacity) - this.level) * 60_000) / this.perMinute);
  }

  take(amount: number): void {
    this.#level = this.level - amount;
    this.#levelAt = Date.now();
  }
}

export class RateLimiter {
  readonly #limits: Limits;
  readonly #models = new Map<string, Map<Resource, Bucket>>();

  constructor(limits: Limits) {
    for (const [name, value] of Object.entries(limits)) {
      if (value !== undefined && !(value > 0 && Number.isFinite(value))) {
        throw new RangeError(`limits.${name} must be a positive number, not ${value}.`);
      }
    }
    this.#limits = limits;
  }

  /** Charges the request and its input, or throws a 429 and charges nothing. Output only must not be in debt. */
  admit(model: string, inputTokens: number): void {
    const buckets = this.#bucketsOf(model);
    const needs = { requests: 1, 'input-tokens': inputTokens, 'output-tokens': 1 };
    const [longest] = [...buckets]
      .map(([resource, bucket]) => ({ resource, bucket, waitMs: bucket.msUntil(needs[resource]) }))
      .sort((a, b) => b.waitMs - a.waitMs);
    if (longest && longest.waitMs > 0) {
      const limit = `${longest.bucket.perMinute} ${longest.resource.replace('-', ' ')} per minute`;
      throw new ApiError(429, {
        message: `This request would exceed the rate limit of ${limit} for ${model}.`,
        headers: { 'retry-after': String(Math.ceil(longest.waitMs / 1000)) },
      });
    }
    buckets.get('requests')?.take(1);
    buckets.get('input-tokens')?.take(inputTokens);
  }

  chargeOutput(model: string, tokens: number): void {
    this.#bucketsOf(model).get('output-tokens')?.take(tokens);
  }

  headers(model: string): Record<string, string> {
    const buckets = this.#bucketsOf(model);
    const headers = [...buckets].map(([resource, bucket]) => headersOf(resource, [bucket]));
    const input = buckets.get('input-tokens');
    const output = buckets.get('output-tokens');
    return Object.assign({}, ...headers, input && output && headersOf('tokens', [input, output]));
  }

  #bucketsOf(model: string): Map<Resource, Bucket> {
    let buckets = this.#models.get(model);
    if (buckets) return buckets;
    const { requestsPerMinute, inputTokensPerMinute, outputTokensPerMinute, burstSeconds = 60 } = this.#limits;
    buckets = new Map();
    if (requestsPerMinute) buckets.set('requests', new Bucket(requestsPerMinute, burstSeconds));
    if (inputTokensPerMinute) buckets.set('input-tokens', new Bucket(inputTokensPerMinute, burstSeconds));
    if (outputTokensPerMinute) buckets.set('output-tokens', new Bucket(outputTokensPerMinute, burstSeconds));
    this.#models.set(model, buckets);
    return buckets;
  }
}

function headersOf(name: string, buckets: Bucket[]): Record<string, string> {
  const total = (of: (bucket: Bucket) => number): string => String(buckets.reduce((sum, each) => sum + of(each), 0));
  const fullAt = Date.now() + Math.max(...buckets.map((bucket) => bucket.msUntil(bucket.capacity)));
  return {
    [`anthropic-ratelimit-${name}-limit`]: total((bucket) => bucket.perMinute),
    [`anthropic-ratelimit-${name}-remaining`]: total((bucket) => Math.max(0, Math.floor(bucket.level))),
    // The API gives whole seconds.
    [`anthropic-ratelimit-${name}-reset`]: new Date(Math.ceil(fullAt / 1000) * 1000).toISOString().replace('.000', ''),
  };
}
