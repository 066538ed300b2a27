import type { RunSettings } from '../core/agent.js';
import type { Json } from '../core/json.js';
import type { Settled } from '../core/outcome.js';
import type { CallReport, PermitRequest } from '../core/pacing.js';
import type { FinalStatus, RunError } from '../core/result.js';
import type { Progress } from '../core/run.js';
import type { ModelAnswer } from '../core/setback.js';
import type { RateLimit, ToolCall } from '../core/tool.js';
import type { Entry } from '../core/transcript.js';
import type { CallControl, RunControl, Spending } from './records.js';

// What workers and the store tell each other about a run or a call.

export interface News {
  /** `held`: the permit must be waited for. */
  state: 'ready' | 'held' | 'granted';
  step: number;
  now: number;
  origin: number;
  /** Present when no dispatched call is still pending. */
  outcomes?: (Settled | null)[];
  /** Every pending call waits for a person, an outside system or a sub-agent. */
  slow?: true;
  viewers?: string[];
  delegated?: Spending;
  /** Its batch has a budget. */
  budgeted?: true;
  economy?: true;
  /** In an economy batch, what the pool delivered. */
  reply?: ModelAnswer;
}

/** Work that has crashed its workers, and is not claimed until it can run alone. */
export interface Suspect {
  suspect: true;
  runId: string;
  job?: string;
  index?: number;
}

export interface RunWork {
  suspect?: undefined;
  runId: string;
  job?: string;
  control: RunControl;
  context?: Json;
  progress?: Progress;
  settings?: RunSettings;
  entries: Entry[];
  outcomes: (Settled | null)[];
  news: News;
}

export interface CallWork {
  suspect?: undefined;
  runId: string;
  job?: string;
  seq: number;
  createdAt: number;
  index: number;
  tries: number;
  /** Idempotent, both when it was dispatched and now. */
  safe: boolean;
  secret: string;
  trace?: string;
  queuedMs: number;
  approved?: true;
  call: ToolCall;
  context?: Json;
}

export interface ToolTerms {
  safe: boolean;
  deadlineMs: number;
  limit?: Required<RateLimit>;
}

export interface Gate {
  gate: CallControl['gate'];
  timeoutMs?: number;
}

/** Who acts, and by which job. */
export interface Holder {
  id: string;
  token: string;
  queue?: string;
  job?: string;
}

export interface Commit extends Holder {
  step: number;
  pin?: string;
  secret?: string;
  /** The owner's span, for the spans of its calls to nest in. */
  span?: string;
  sendsSnapshot?: true;
  entries: number;
  /** Present when the entries answer the open turn. Names the outcomes to keep, because they were cut. */
  wholeResults?: { index: number; key: string }[];
  turns: number;
  costUsd?: number;
  spent?: Spending;
  report?: CallReport;
  permit?: PermitRequest;
  /** To be granted with the last of the calls' outcomes, if it can be at once. */
  nextPermit?: PermitRequest;
  /** A call with no gate is answered by its payload. */
  calls?: ({ index: number; id: string; tool: string; safe?: boolean; child?: string } & Partial<Gate>)[];
  finish?: { status: FinalStatus; error?: RunError; keepMs: number; hook?: boolean };
}

export interface AttemptEnd extends Holder {
  index?: number;
  /** No outcome yet: after a backoff, after a pause of the whole queue, behind another gate, or at once elsewhere. */
  again?: { afterMs: number } | { pauseMs: number; reason: string } | Gate | Record<string, never>;
  /** The tool ran and gave an answer, or failed in this way. */
  reached?: boolean;
  outage?: string;
  failure?: string;
}
