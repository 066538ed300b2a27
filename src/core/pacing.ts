/** The three things that the API limits, for each model. */
export type Dimension = 'requests' | 'input' | 'output';

export type Amounts = Record<Dimension, number>;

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
  needs: Amounts;
  /** The config's limits, for a minute. */
  caps: Partial<Amounts>;
  worstUsd?: number;
}

/** What came of a permit. */
export interface CallReport {
  /** Absent when the API did not answer. */
  allowance?: Allowance;
  used: Amounts;
  /** Nobody may call the model for this long. */
  blockMs?: number;
  /** The account cannot be used, for this reason. */
  halt?: string;
  /** The API or the way to it was at fault, and the run has no tries left. */
  outage?: string;
}
