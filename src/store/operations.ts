import type { AgentSnapshot, RunSettings } from '../core/agent.js';
import type { Json } from '../core/json.js';
import type { Settled } from '../core/outcome.js';
import type { CallReport, PermitRequest } from '../core/pacing.js';
import type { FinalStatus, RunError, RunResult, RunStatus } from '../core/result.js';
import type { Progress, Waiting } from '../core/run.js';
import type { ModelAnswer } from '../core/setback.js';
import type { RateLimit, ToolCall } from '../core/tool.js';
import type { Entry, InputEntry } from '../core/transcript.js';
import type { FleetOperations } from './fleet-operations.js';
import type {
  AgentFacts,
  BatchControl,
  BatchFields,
  BatchPause,
  CallControl,
  RunControl,
  Spending,
  WorkerRecord,
} from './records.js';
import type { ConversationOperations, GateOperations } from './run-operations.js';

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
  budgeted?: boolean;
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

export interface RunFacts {
  control: RunControl;
  now: number;
  coordinated?: boolean;
  pending?: { index: number; control: CallControl; queue?: { served: boolean; paused?: string }; child?: RunFacts }[];
  group?: Pick<BatchControl, 'paused' | 'storing' | 'budget'>;
  blockedUntil?: number;
}

export interface StoredRun extends RunFacts {
  children?: string[];
  progress?: Progress;
  result?: RunResult;
  context?: Json;
  outcomes: (Settled | null)[];
  entries: Entry[];
}

export interface StoredBatch {
  control: BatchControl;
  now: number;
  started: number;
  crowded: boolean;
  approvals: number;
  sample: RunFacts[];
  columns?: string[];
}

export interface StoredRow {
  runId: string;
  control?: RunControl;
  result?: RunResult;
  context?: Json;
}

/** What a run is rebuilt from. */
export type StoredTurn = Pick<RunWork, 'control' | 'budgeted' | 'progress' | 'settings' | 'entries'>;

/** The pooled turns of one batch, when they are ready to be sent. */
export interface ReadyPool {
  agent: string;
  group: string;
  /** The most turns for one Message Batch. */
  limit: number;
  /** Creations in a row that were rate limited. */
  refusals: number;
}

/** How a shipment ends for the turns that it has not answered. */
export interface Closing {
  /** A `ModelAnswer` as JSON. Without one they return to the pool. */
  answer?: string;
  /** The batch's next shipments hold no more turns than this, and wait this long. */
  limit?: number;
  restMs?: number;
}

interface ShipmentFields {
  id: string;
  agent: string;
  group: string;
  model: string;
  /** As JSON. */
  headers: string;
  /** Its Message Batch is no older than this, by the API's clock. */
  watermark: number;
}

/** Turnmill's record of one Message Batch. */
export interface Shipment extends ShipmentFields {
  count: number;
  createdAt: number;
  /** Absent while it is in doubt whether the Message Batch exists. */
  batchId?: string;
  doubtedAt: number;
  /** The Message Batches that could still be this one, once no more can appear. */
  candidates?: string[];
  /** No run waits for it any more. */
  abandoned?: true;
  failures?: number;
  closing?: Closing;
}

export interface Watched {
  round: number;
  /** The round's first entry, once it has begun. */
  start?: number;
  result?: RunResult;
  /** The entry that began the next round, which holds this one's result. Null if the transcript was dropped. */
  following?: InputEntry | null;
}

type None = Record<string, never>;
type Revision = { key: string; token: string };
type NewRun = Pick<RunControl, 'id' | 'agent' | 'group' | 'tags' | 'trace'> & { inputHash: string; cap?: number };

/** Each operation of the script, with its arguments and its reply. All can be sent twice to the same effect. */
export interface Operations extends FleetOperations, GateOperations, ConversationOperations {
  submit: [{ run: NewRun }, { state: 'created' | 'exists' | 'conflict' | 'crowded' }];
  retry: [Holder, { reopened?: true; status?: RunStatus; parent?: string } | null];
  take: [
    { queue: string; token: string; count: number; lockMs: number; tool?: ToolTerms },
    { work: (RunWork | CallWork | Suspect)[]; more: boolean; waitMs: number },
  ];
  acquire: [Holder & { alone: true }, RunWork | null];
  seize: [Holder & { beforeRound?: number }, RunWork | null];
  commit: [Commit, News | { state: 'lost' } | { state: 'needsSnapshot' }];
  park: [
    Holder & { waiting?: Waiting; wakeAt?: number; keep?: boolean; handBack?: true },
    News | { state: 'lost' } | { state: 'parked' },
  ];
  snapshot: [{ hash: string }, AgentSnapshot | null];
  claim: [Holder & { index: number; tool: ToolTerms; owner?: string; alone: boolean }, CallWork | Suspect | null];
  endAttempt: [AttemptEnd, null];
  progress: [{ id: string; index: number }, null];
  claimEconomyWork: [
    { agents: string[]; token: string; leaseMs: number; maxTurns?: number; follows: boolean },
    { now: number; more: boolean; busy?: true; pool?: ReadyPool; shipment?: Shipment },
  ];
  readPool: [{ agent: string; group: string; from: number; count: number }, { turns: StoredTurn[]; more: boolean }];
  intend: [
    { token: string; leaseMs: number; shipment: ShipmentFields; turns: { id: string; step: number }[] },
    string[],
  ];
  holdShipment: [Holder & { leaseMs: number }, null];
  recordShipment: [{ id: string; batchId: string }, boolean];
  releaseShipment: [Holder & { afterMs: number; failures?: number; candidates?: string[]; halt?: string }, null];
  deliver: [{ id: string; results: { index: number; isSetback: boolean; spent?: Record<string, number> }[] }, null];
  closeShipment: [Holder & { closing: Closing }, boolean];
  pump: [None, number | null];
  beginBatch: [Revision & { rev: number; fields: BatchFields }, BatchControl | null];
  addRows: [
    Revision & { rows: { id: string; rowId: string }[]; redo: boolean },
    { state: 'stored' | 'superseded' | 'crowded' },
  ];
  displacedRows: [{ key: string; unlisted: boolean }, string[]];
  startedRows: [{ key: string }, string[]];
  pruneRows: [Revision & { after: number }, number | null];
  sealBatch: [{ key: string; rev: number; rowsHash: string }, BatchControl | null];
  steerBatch: [
    { key: string; budget?: number; cap?: number; pause?: BatchPause; resume?: true; delivered?: number },
    BatchControl | null,
  ];
  batchNote: [{ key: string; name: string; value?: string }, { value?: string }];
  announce: [
    { worker: WorkerRecord; lifeMs: number; concurrency: Record<string, number>; agents: Record<string, AgentFacts> },
    null,
  ];
  addStats: [{ token: string; fields: Record<string, number> }, null];
  retire: [{ id: string }, null];
  sweep: [{ unservedMs: number }, boolean];
  expire: [None, boolean];
  read: [{ id: string; from?: number; children?: boolean }, StoredRun | null];
  wholeResult: [{ id: string; key: string }, Settled | null];
  watch: [Holder & { role: 'watchers' | 'viewers'; lifeMs: number; round?: number }, Watched | null];
  list: [{ indexes: string[]; limit: number; before?: number }, { runs: RunFacts[]; more: boolean; before?: number }];
  readBatch: [{ key: string; columns?: boolean }, StoredBatch | null];
  listBatches: [{ limit: number }, string[]];
  readRows: [{ key: string; rev: number; from: number; context: boolean }, StoredRow[] | null];
  fleet: [None, { now: number; workers: (WorkerRecord & { lapses: number })[]; agents: AgentFacts[] }];
}

export type Operation = keyof Operations;

/** These work when Redis is full, and need no replica. */
export const NEEDS_NO_ROOM: ReadonlySet<Operation> = new Set<Operation>([
  'snapshot',
  'progress',
  'retire',
  'expire',
  'read',
  'wholeResult',
  'watch',
  'list',
  'readBatch',
  'listBatches',
  'readRows',
  'fleet',
  'survey',
  'readStats',
  'batchPace',
  'pauseQueue',
  'approvals',
  'hook',
  'startedRows',
  'batchNote',
  'steerBatch',
]);
