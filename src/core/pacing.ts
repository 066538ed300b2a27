/** The three things that the API limits, for each model. */
export type Dimension = 'requests' | 'input' | 'output';

type Amounts = Record<Dimension, number>;

export interface ModelLimits {
  requestsPerMinute?: number;
  inputTokensPerMinute?: number;
  outputTokensPerMinute?: number;
}

/** What a response's headers say. A limit is for a minute. */
export type Allowance = Partial<Record<Dimension, { limit: number; remaining: number }>>;

/** Asks the governor, and the batch's budget, for one model call. */
export interface PermitRequest {
  model: string;
  /** Calls of one kind tend to use alike, beyond what is new in them. */
  kind: string;
  newTokens: number;
  /** Until a call of its kind has been seen. */
  outputGuess: number;
  /** It is a first turn, whose system prompt and tools may be in the cache for all. */
  sharesPrefix?: true;
  /** The config's limits, for a minute. */
  caps: Partial<Amounts>;
  worstUsd?: number;
}

/** What came of a permit. */
export interface CallReport {
  /** Absent when the API did not answer. */
  allowance?: Allowance;
  used: Amounts;
  /** After a reply: what the next call of its kind can be expected to use. */
  typical?: { input: number; output: number };
  /** Nobody may call the model for this long. */
  blockMs?: number;
  /** The account cannot be used, for this reason. */
  halt?: string;
  /** The API or the way to it was at fault, and the run has no tries left. */
  outage?: string;
}
