import type { RunError, RunStatus, Usage } from '../core/result.js';
import type { Bill, Waiting } from '../core/run.js';

/** The version of everything that Turnmill stores. */
export const FORMAT = 1;

export const agentQueue = (name: string): string => `agent-${name}`;
export const toolQueue = (name: string): string => `tool-${name}`;
export const hookQueue = (agent: string): string => `finish-${agent}`;
export const groupKey = (name: string): string => `group:${name}`;
export const batchKey = (id: string): string => `batch:${id}`;
export const batchIdOf = (group: string | undefined): string | undefined => group?.match(/^batch:(.*)$/s)?.[1];

/** Lua cannot tell an empty list from an empty object, so a list that may be empty is read through this. */
export function listOf<T>(value: T[] | Record<string, never> | undefined): T[] {
  return Array.isArray(value) ? value : [];
}

/** Sums that Lua keeps. `unpriced` counts the replies whose cost is not known. */
export type Spending = Usage &
  Omit<Bill, 'usage' | 'costUsd'> & { turns: number; toolErrors: number; costUsd?: number; unpriced?: number };

/** The fields of a run's control record that are read outside Lua. */
export interface RunControl {
  id: string;
  /** Orders runs by age. */
  seq: number;
  agent: string;
  status: RunStatus;
  /** Counts commits. */
  step: number;
  exchange: number;
  /** How many messages have been sent to it, and how many of them it has taken up. */
  sends?: number;
  round?: number;
  /** For a sub-agent's run. `call` is the parent's call, until that has its answer. */
  parent?: string;
  call?: number;
  depth?: number;
  delegated?: Spending;
  /** Signs its completion tokens. */
  secret?: string;
  /** The span that the run's own nest in: its submitter's, or else its first. */
  trace?: string;
  snapshot?: string;
  group?: string;
  rowId?: string;
  tags?: string[];
  economy?: true;
  owner?: string;
  job?: string;
  stop?: 'canceled' | 'worker_crashed';
  /** Absent until the run is admitted. */
  origin?: number;
  createdAt: number;
  startedAt?: number;
  finishedAt?: number;
  turns?: number;
  costUsd?: number;
  error?: RunError;
  waiting?: Waiting;
  /** `used`: an owner has been told to make the call. */
  ticket?: { model: string; grantedAt?: number; used?: true; worstUsd?: number };
}

export interface CallControl {
  id: string;
  tool: string;
  gate: 'queue' | 'coordinator' | 'approval' | 'outside' | 'child';
  deadline?: number;
  askedAt?: number;
  child?: string;
  token?: string;
  tries: number;
  queuedAt: number;
  startedAt?: number;
}

export interface BatchPause {
  code: 'user' | 'canceled' | 'budget' | 'account' | 'outage';
  message: string;
}

/** What a submitter sets. */
export interface BatchFields {
  agent: string;
  agentHash: string;
  identity: string;
  /** A digest of the templates that its rows were made with. */
  template: string;
  model: string;
  /** Counts fresh starts, and is part of every run's id. */
  generation: number;
  cap: number;
  keepMs: number;
  economy: boolean;
  /** Only the first rows were submitted. */
  trial: boolean;
  source: string;
  budget?: number;
}

export interface BatchControl extends BatchFields, Usage {
  key: string;
  rev: number;
  rowsHash?: string;
  storing?: string;
  paused?: BatchPause;
  total: number;
  succeeded: number;
  failed: number;
  canceled: number;
  causes: Record<string, { count: number; example: string }>;
  costUsd: number;
  unpriced: number;
  turns: number;
  toolErrors: number;
  createdAt: number;
  finishedAt?: number;
  deliveredAt?: number;
}

/** What a client that has no config needs to know of an agent. */
export interface AgentFacts {
  name: string;
  hash: string;
  identity: string;
  model: string;
  /** Its own or a sub-agent's. */
  unpricedModel?: string;
  hasHook: boolean;
  keepMs: number;
}

export interface WorkerRecord {
  id: string;
  host: string;
  pid: number;
  startedAt: number;
  served: string[];
  /** The tool queues in its config, served or not. */
  declared: string[];
}

export function spendingOf({ usage, costUsd }: Bill): Omit<Spending, 'turns' | 'toolErrors'> {
  return { ...usage, ...(costUsd === null ? { unpriced: 1 } : { costUsd }) };
}

export function billOf(spending: Spending | undefined): Bill | undefined {
  if (!spending) return undefined;
  const {
    turns: _turns,
    toolErrors: _toolErrors,
    costUsd = 0,
    cutOffs,
    cutOffUsd,
    dearestUsd,
    unpriced,
    ...usage
  } = spending;
  return { usage, costUsd: unpriced ? null : costUsd, cutOffs, cutOffUsd, dearestUsd };
}
