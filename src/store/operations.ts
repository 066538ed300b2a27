import type { AgentSnapshot } from '../core/agent.js';
import type { Json } from '../core/json.js';
import type { Settled } from '../core/outcome.js';
import type { RunResult, RunStatus } from '../core/result.js';
import type { Progress, Waiting } from '../core/run.js';
import type { Entry, InputEntry } from '../core/transcript.js';
import type { FleetOperations } from './fleet-operations.js';
import type { PoolOperations } from './pool-operations.js';
import type {
  AgentFacts,
  BatchControl,
  BatchFields,
  BatchPause,
  CallControl,
  RunControl,
  WorkerRecord,
} from './records.js';
import type { ConversationOperations, GateOperations } from './run-operations.js';
import type { AttemptEnd, CallWork, Commit, Holder, News, RunWork, Suspect, ToolTerms } from './work.js';

export interface RunFacts {
  control: RunControl;
  now: number;
  coordinated?: boolean;
  pending?: { index: number; control: CallControl; queue?: { served: boolean; paused?: string }; child?: RunFacts }[];
  group?: Pick<BatchControl, 'paused'>;
  blockedUntil?: number;
  /** Its batch's budget has no room for its next call at present. */
  overBudget?: boolean;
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
export interface Operations extends FleetOperations, PoolOperations, GateOperations, ConversationOperations {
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
    Holder & { waiting?: Waiting; wakeAt?: number; keep?: boolean; deadline?: number; handBack?: true },
    News | { state: 'lost' } | { state: 'parked' },
  ];
  snapshot: [{ hash: string }, AgentSnapshot | null];
  claim: [Holder & { index: number; tool: ToolTerms; owner?: string; alone: boolean }, CallWork | Suspect | null];
  endAttempt: [AttemptEnd, null];
  progress: [{ id: string; index: number }, null];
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
