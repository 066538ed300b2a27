import type { IncomingHttpHeaders } from 'node:http';
import { type ApiError, Refusal } from './errors.js';
import type { Message, RequestBody, Usage } from './wire.js';

export interface RecordedRequest {
  /** As it was sent, valid or not; empty if it could not be read. */
  body: RequestBody;
  headers: IncomingHttpHeaders;
  /** 0 until the response begins. */
  status: number;
  /** When it arrived, in milliseconds since the epoch. */
  at: number;
  /** The message, unless it was raw or a fault interrupted it. */
  reply?: Message;
  /** The error's message, or the name of the fault that interrupted the reply. */
  error?: string;
  batchId?: string;
}

export interface TokenTotals {
  inputTokens: number;
  outputTokens: number;
  cacheReadTokens: number;
  cacheWriteTokens: number;
}

export interface Stats {
  requests: number;
  /** Requests answered 429, by a limit or by the script. */
  rateLimited: number;
  live: TokenTotals;
  batch: TokenTotals;
  /** The part of each `cacheWriteTokens` that is kept for an hour, which costs more. */
  hourWriteTokens: { live: number; batch: number };
}

/** What a test can look at afterwards. */
export class Journal {
  readonly requests: RecordedRequest[] = [];
  readonly refusals: string[] = [];
  readonly stats: Stats = {
    requests: 0,
    rateLimited: 0,
    live: noTokens(),
    batch: noTokens(),
    hourWriteTokens: { live: 0, batch: 0 },
  };
  readonly #keepsRequests: boolean;

  constructor(keepsRequests: boolean) {
    this.#keepsRequests = keepsRequests;
  }

  open(body: unknown, headers: IncomingHttpHeaders, batchId?: string): RecordedRequest {
    const entry = { body: body as RequestBody, headers, status: 0, at: Date.now(), ...(batchId && { batchId }) };
    this.stats.requests++;
    if (this.#keepsRequests) this.requests.push(entry);
    return entry;
  }

  fail(error: ApiError, entry?: RecordedRequest): void {
    if (entry) Object.assign(entry, { status: error.status, error: error.message });
    if (error.status === 429) this.stats.rateLimited++;
    if (error instanceof Refusal) this.refusals.push(error.message);
  }

  bill(entry: RecordedRequest, usage: Usage): void {
    const lane = entry.batchId ? 'batch' : 'live';
    const totals = this.stats[lane];
    this.stats.hourWriteTokens[lane] += usage.cache_creation?.ephemeral_1h_input_tokens ?? 0;
    totals.inputTokens += usage.input_tokens;
    totals.outputTokens += usage.output_tokens;
    totals.cacheReadTokens += usage.cache_read_input_tokens;
    totals.cacheWriteTokens += usage.cache_creation_input_tokens;
  }
}

function noTokens(): TokenTotals {
  return { inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 };
}
