import type { ErrorCode } from '../core/errors.js';
import type { Block, RunInput } from '../core/input.js';
import type { ResultContent } from '../core/outcome.js';
import type { Dimension } from '../core/pacing.js';
import type { RunResult, RunStatus, Usage } from '../core/result.js';
import type { BatchOptions, BatchRow } from '../runs/batch-submit.js';
import type { BatchStatus } from '../runs/batch-view.js';
import type { RunEvent } from '../runs/events.js';
import type { ApprovalFilter, Decided, Decider, PendingApproval } from '../runs/gates.js';
import type { SubmitOptions } from '../runs/submit.js';
import type { RunDetails, RunSummary } from '../runs/view.js';

export type { BatchStatus, Decided, PendingApproval, RunDetails, RunEvent, RunResult, RunSummary };

/** What the fleet did in one minute. */
export interface Minute {
  /** Its start. */
  at: string;
  /** Runs that ended. */
  succeeded: number;
  failed: number;
  canceled: number;
  modelCalls: number;
  modelErrors: number;
  toolCalls: number;
  toolErrors: number;
  costUsd: number;
  usage: Usage;
}

/** In milliseconds, estimated from a histogram. Null when nothing was measured. */
export interface Latency {
  p50Ms: number | null;
  p95Ms: number | null;
}

export interface ModelStatus extends Latency {
  model: string;
  /** The limits that are known, from the API or the config. `used` is the last minute's, and `share` is from 0 to 1. */
  limits: { dimension: Dimension; perMinute: number; used: number; share: number }[];
  /** Runs that wait for its rate limit. */
  waiting: number;
  /** Set while the API has asked everyone to wait. */
  blockedUntil: string | null;
  calls: number;
  errors: number;
  costUsd: number;
  usage: Usage;
}

/** What holds the fleet back most. `idle`: there is no work. `none`: work flows. */
export interface Bottleneck {
  code:
    | 'idle'
    | 'none'
    | 'no_worker'
    | 'redis_full'
    | 'tool_paused'
    | 'batch_paused'
    | 'rate_limit'
    | 'tool_backlog'
    | 'coordinator_backlog'
    | 'approvals';
  /** One sentence. */
  message: string;
  /** The tool, agent, model or batch that it is about. */
  subject: string | null;
}

export interface Overview {
  /** All the runs that are stored. */
  runs: Record<RunStatus, number>;
  /** Oldest first, with no gaps. The last minute is still going on. */
  series: Minute[];
  /** The sum of the series. */
  totals: Omit<Minute, 'at'>;
  /** The share of those minutes' prompt tokens that were read from the cache, from 0 to 1. */
  cacheHitRate: number | null;
  models: ModelStatus[];
  approvals: number;
  workers: number;
  bottleneck: Bottleneck;
}

export interface QueueStatus {
  name: string;
  /** Jobs that wait for a worker. */
  backlog: number;
  active: number;
  oldestWaitMs: number | null;
  /** The ids of the workers that serve it. */
  workers: string[];
}

/** Counts and latencies cover the minutes that were asked for. */
export interface ToolStatus extends QueueStatus, Latency {
  /** False for a tool that has no queue to pause, such as one that runs in the coordinator. */
  queued: boolean;
  paused: boolean;
  /** Its limit across the fleet. */
  concurrency: number | null;
  calls: number;
  errors: number;
  errorRate: number | null;
  /** Time in the queue. */
  wait: Latency;
}

export interface AgentStatus extends QueueStatus {
  model: string | null;
}

export interface WorkerStatus {
  id: string;
  host: string;
  pid: number;
  startedAt: string;
  /** The agents that it coordinates, and the tools that it serves. */
  agents: string[];
  tools: string[];
}

export interface FleetStatus {
  tools: ToolStatus[];
  agents: AgentStatus[];
  workers: WorkerStatus[];
}

export interface BatchForecast extends BatchStatus {
  /** Time left, at its pace so far. Null unless it is running and some rows have ended. */
  etaMs: number | null;
  /** The cost of all its rows, judged by those that have ended. */
  projectedCostUsd: number | null;
}

export interface Session {
  /** Whether requests need `Authorization: Bearer <token>`. */
  needsToken: boolean;
  /** Whether this request had the right one, or needed none. */
  authorized: boolean;
  readOnly: boolean;
  /** Null until authorized. */
  namespace: string | null;
}

/** The body of every response with a status of 400 or more. */
export interface ApiError {
  error: {
    code: ErrorCode | 'unauthorized' | 'forbidden' | 'read_only' | 'too_large' | 'unsupported_media_type' | 'internal';
    message: string;
  };
}

export interface RunQuery {
  status?: RunStatus;
  agent?: string;
  batch?: string;
  group?: string;
  /** May be repeated, for runs that have them all. */
  tag?: string | string[];
  /** An error's code. */
  error?: string;
  /** The `next` of the page before. */
  cursor?: string;
  /** Default 50, at most 200. */
  limit?: number;
}

/** Newest first. A page may be short, or empty, and still have a `next`: only null means that there are no more. */
export interface RunPage {
  runs: RunSummary[];
  next: string | null;
}

type Prompt = string | Block[];
/** Default 60 for the overview and 15 for the fleet, at most 1440. */
type Window = { minutes?: number };

/**
 * Every route. Ids in a path are percent-encoded. A POST is sent as `Content-Type: application/json`, with `{}` where
 * there is nothing to say.
 */
export interface Routes {
  /** Needs no token. */
  'GET /api/session': { response: Session };
  'GET /api/overview': { query: Window; response: Overview };
  'GET /api/fleet': { query: Window; response: FleetStatus };
  'POST /api/tools/:name/pause': { response: { paused: boolean } };
  'POST /api/tools/:name/resume': { response: { paused: boolean } };

  'GET /api/runs': { query: RunQuery; response: RunPage };
  'POST /api/runs': { body: SubmitOptions & { agent: string; input: RunInput }; response: RunSummary };
  'GET /api/runs/:id': { response: RunDetails };
  /** Waits up to `wait` seconds for the end, and has no result if the run is still going. */
  'GET /api/runs/:id/result': { query: { wait?: number }; response: { result: RunResult | null } };
  /**
   * Server-sent events: `data` is a RunEvent, `event` its type, and `id` its id if it has one. The stream closes after
   * the last `end`. A failure on the way is an event `error`, whose data is an ApiError.
   */
  'GET /api/runs/:id/events': { query: { after?: string }; response: RunEvent };
  /** The whole of a result that was cut for the model. Null for one that was not. */
  'GET /api/runs/:id/calls/:callId/result': { response: { content: ResultContent | null } };
  'POST /api/runs/:id/cancel': { response: { canceled: boolean } };
  'POST /api/runs/:id/retry': { response: RunSummary };
  /** Gives the new run. */
  'POST /api/runs/:id/fork': { body: { turn: number; input?: Prompt; id?: string }; response: RunSummary };
  'POST /api/runs/:id/send': { body: { input: Prompt; interrupt?: boolean; id?: string }; response: RunSummary };
  'POST /api/runs/:id/approve': { body: Decider & { callId?: string }; response: Decided };
  'POST /api/runs/:id/deny': { body: Decider & { callId?: string }; response: Decided };
  'DELETE /api/runs/:id': { response: { deleted: true } };

  'GET /api/approvals': { query: ApprovalFilter; response: { approvals: PendingApproval[] } };
  /** Settles a deferred call, with the token that its tool gave out. */
  'POST /api/completions': {
    body: { token: string; result?: unknown; error?: string };
    response: { completed: boolean };
  };

  /** Newest first. Default 50. */
  'GET /api/batches': { query: { limit?: number }; response: { batches: BatchForecast[] } };
  'POST /api/batches': { body: BatchOptions & { agent: string; rows: (string | BatchRow)[] }; response: BatchForecast };
  'GET /api/batches/:id': { response: BatchForecast };
  'POST /api/batches/:id/pause': { response: BatchForecast };
  'POST /api/batches/:id/resume': { body: { maxCostUsd?: number; concurrency?: number }; response: BatchForecast };
  'POST /api/batches/:id/cancel': { response: BatchForecast };
  /** Takes each failed row on from its last stored turn. */
  'POST /api/batches/:id/retry': { response: { retried: number } };
  /** A download, named by its Content-Disposition. Default JSONL. */
  'GET /api/batches/:id/results': { query: { format?: 'jsonl' | 'csv' }; response: string };
}
