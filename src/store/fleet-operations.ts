import type { Dimension } from '../core/pacing.js';
import type { RunStatus } from '../core/result.js';
import type { AgentFacts, BatchPause, WorkerRecord } from './records.js';

export interface StoredQueue {
  queue: string;
  backlog: number;
  active: number;
  /** When its oldest waiting job was added. */
  oldest?: number;
  paused: boolean;
  /** Why a tool has asked that its calls wait. */
  resting?: string;
  concurrency?: number;
  /** A worker has served it, or has it in its config. */
  known: boolean;
}

export interface StoredGovernor {
  model: string;
  waiting: number;
  /** Some of those that wait have a budget, which may be what they wait for. */
  budgeted: boolean;
  buckets: Record<string, { dimension: Dimension; limit?: number }>;
  blockedUntil?: number;
}

export interface Survey {
  now: number;
  runs: Record<RunStatus, number>;
  approvals: number;
  crowded: boolean;
  pausedBatch?: { key: string; paused: BatchPause };
  /** Those that are alive. */
  workers: WorkerRecord[];
  agents: AgentFacts[];
  queues: StoredQueue[];
  governors: StoredGovernor[];
}

export interface BatchPace {
  /** So many rows have ended since then. */
  ended?: number;
  since?: number;
  /** The mean of some rows that have ended. */
  rowCostUsd?: number;
}

export interface FleetOperations {
  survey: [Record<string, never>, Survey];
  readStats: [{ stepMinutes?: number; steps?: number[] }, string[][]];
  batchPace: [{ key: string }, BatchPace];
  /** False if there is no such queue. */
  pauseQueue: [{ queue: string; paused: boolean }, boolean];
}
