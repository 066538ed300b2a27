import type { Holder, RunWork } from './work.js';

/** What a run is rebuilt from. */
export type StoredTurn = Pick<RunWork, 'control' | 'progress' | 'settings' | 'entries'>;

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

export interface PoolOperations {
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
}
