import { traitsOf } from './models.js';
import type { Prefix, Prompt } from './prompt.js';
import type { InputUsage, RequestBody } from './wire.js';

const LOOK_BACK_BLOCKS = 20;
const FIVE_MINUTES_MS = 5 * 60_000;
const ONE_HOUR_MS = 60 * 60_000;

interface Entry {
  ttlMs: number;
  usedAt: number;
}

interface Breakpoint {
  index: number;
  prefix: Prefix;
  ttlMs: number;
}

export interface CacheQuote {
  usage: InputUsage;
  /** Makes this request's writes readable. Call it when the response begins. */
  commit(): void;
}

export class PromptCache {
  readonly #entries = new Map<string, Entry>();

  quote(body: RequestBody, prompt: Prompt): CacheQuote {
    const keyOf = keysFor(body);
    const breakpoints = breakpointsOf(body, prompt);
    const hit = breakpoints
      .flatMap(({ index }) => prompt.prefixes.slice(Math.max(0, index + 1 - LOOK_BACK_BLOCKS), index + 1))
      .reduce<Prefix | undefined>(
        (best, prefix) =>
          prefix.tokens > (best?.tokens ?? 0) && isLive(this.#entries.get(keyOf(prefix))) ? prefix : best,
        undefined,
      );
    const read = hit?.tokens ?? 0;
    const writtenUpTo = (breakpoint?: Breakpoint): number => Math.max(0, (breakpoint?.prefix.tokens ?? 0) - read);
    const written = writtenUpTo(breakpoints.at(-1));
    const writtenForAnHour = writtenUpTo(breakpoints.findLast(({ ttlMs }) => ttlMs === ONE_HOUR_MS));
    return {
      usage: {
        input_tokens: prompt.tokens - read - written,
        cache_read_input_tokens: read,
        cache_creation_input_tokens: written,
        cache_creation: {
          ephemeral_5m_input_tokens: written - writtenForAnHour,
          ephemeral_1h_input_tokens: writtenForAnHour,
        },
      },
      commit: () => {
        if (hit) this.#touch(keyOf(hit), FIVE_MINUTES_MS);
        for (const { prefix, ttlMs } of breakpoints) this.#touch(keyOf(prefix), ttlMs);
      },
    };
  }

  #touch(key: string, ttlMs: number): void {
    const entry = this.#entries.get(key);
    this.#entries.set(key, { ttlMs: isLive(entry) ? Math.max(ttlMs, entry.ttlMs) : ttlMs, usedAt: Date.now() });
  }
}

function isLive(entry: Entry | undefined): entry is Entry {
  return entry !== undefined && Date.now() < entry.usedAt + entry.ttlMs;
}

/** Those long enough to be cached. The request's own `cache_control` marks its last block. */
function breakpointsOf(body: RequestBody, { prefixes }: Prompt): Breakpoint[] {
  const { minCacheTokens } = traitsOf(body.model);
  return prefixes.flatMap((prefix, index) => {
    const control = prefix.cacheControl ?? (index === prefixes.length - 1 ? body.cache_control : undefined);
    if (!control || prefix.tokens < minCacheTokens) return [];
    return { index, prefix, ttlMs: control.ttl === '1h' ? ONE_HOUR_MS : FIVE_MINUTES_MS };
  });
}

/** Each section is also invalidated by some settings that are not part of its text. */
function keysFor(body: RequestBody): (prefix: Prefix) => string {
  const { effort } = (body.output_config ?? {}) as { effort?: unknown };
  const tools = body.model;
  const system = `${tools} ${body.speed ?? 'standard'}`;
  const messages = system + JSON.stringify([body.tool_choice ?? { type: 'auto' }, body.thinking, effort]);
  const settings = { tools, system, messages };
  return ({ section, digest }) => settings[section] + digest;
}
