import type { ReadyConfig } from '../../config/config.js';
import { TurnmillError } from '../../core/errors.js';
import { toWellFormedJson } from '../../core/json.js';
import type { RunErrorCode } from '../../core/result.js';
import { knownAgent } from '../../engine/agents.js';
import { finishDeletions } from '../../engine/archiving.js';
import { advanceIntent } from '../../engine/cancel.js';
import type { BatchChange, StoredBatch } from '../../store/batches.js';
import { RESTORING } from '../../store/schema/constants.js';
import { type AgentFacts, type BatchControl, batchKey, type RunControl } from '../../store/schema/index.js';
import { beingRestored } from '../../store/script-errors.js';
import type { Store } from '../../store/store.js';

const RETRIES_AT_ONCE = 200;
/** How a row ends when an outage has touched it. */
const OUTAGE_ERRORS: RunErrorCode[] = ['tool_failed', 'model_error', 'repeated_failure'];

function noSuchBatch(id: string): TurnmillError {
  return new TurnmillError('not_found', `There is no batch "${id}". See: turnmill batches list`);
}

export async function readBatch(store: Store, id: string): Promise<StoredBatch> {
  const batch = await store.batches.read(batchKey(id));
  if (!batch) throw noSuchBatch(id);
  return batch;
}

export async function steerBatch(store: Store, id: string, change: BatchChange): Promise<BatchControl> {
  const batch = await store.batches.steer(batchKey(id), change);
  if (!batch || batch.deleting) throw noSuchBatch(id);
  return batch;
}

export async function readNote<T>(store: Store, key: string, name: string): Promise<T | undefined> {
  const text = await store.batches.note(key, name);
  return text === undefined ? undefined : JSON.parse(text);
}

export function writeNote(store: Store, key: string, name: string, value: unknown): Promise<void> {
  return store.batches.setNote(key, name, toWellFormedJson(value));
}

/** The archive may have rows that Redis lacks as yet. A cancel would lose them, and a submission run them again. */
export function checkNotRestoring(batch: BatchControl | undefined): void {
  if (batch?.storing === RESTORING) throw beingRestored(batch.key);
}

/** Records a cancel or a delete, and carries it out. Should this process die, the fleet does. False if there is no batch. */
export async function endBatch(
  store: Store,
  config: ReadyConfig,
  key: string,
  intent: 'cancel' | 'delete',
): Promise<boolean> {
  const batch = await store.batches.steer(key, { intent });
  if (!batch) return false;
  checkNotRestoring(batch);
  while (await advanceIntent(store, config, key));
  if (intent === 'delete') await finishDeletions(store);
  return true;
}

export async function cancelBatch(store: Store, config: ReadyConfig, id: string): Promise<void> {
  if (!(await endBatch(store, config, batchKey(id), 'cancel'))) throw noSuchBatch(id);
}

/**
 * A row whose failed call may have taken effect is left for a person to retry by itself, so that no refund is paid
 * twice. That is lifted when the tool has since been said to change nothing, or not to be needed.
 */
export function mayRedo({ mayHaveActed = [], failedTools = [] }: RunControl, agent: AgentFacts | undefined): boolean {
  const { readOnly = [], optional = [] } = agent ?? {};
  return mayHaveActed.every((tool) => readOnly.includes(tool)) || failedTools.every((tool) => optional.includes(tool));
}

/** Takes the failed rows that may be redone on from their last stored turn, and gives their number. */
export async function retryRows(
  store: Store,
  config: ReadyConfig,
  key: string,
  wanted: (row: RunControl) => boolean = () => true,
): Promise<number> {
  const batch = await store.batches.control(key);
  const agent = batch && (await knownAgent(store, config, batch.agent));
  let retried = 0;
  for (let before: number | undefined = Number.MAX_SAFE_INTEGER; batch?.failed && before !== undefined; ) {
    const { runs, next } = await store.lists.find([`group:${key}`, 'status:failed'], RETRIES_AT_ONCE, before);
    const rows = runs.filter((row) => row.revision === batch.revision && mayRedo(row, agent) && wanted(row));
    const replies = await Promise.all(rows.map(({ id, step }) => store.runs.retry(id, { step })));
    retried += replies.filter((reply) => reply?.state === 'reopened').length;
    before = next;
  }
  return retried;
}

/** Lifts a pause. After an outage the rows that it failed go on too. Null if there is no such batch. */
export async function resumeBatch(
  store: Store,
  config: ReadyConfig,
  key: string,
  change: BatchChange,
): Promise<BatchControl | null> {
  const isOutage = (await store.batches.control(key))?.paused?.code === 'outage';
  const retryUpTo = (time: number): Promise<number> =>
    retryRows(
      store,
      config,
      key,
      ({ error, finishedAt = 0 }) => OUTAGE_ERRORS.includes(error?.code as RunErrorCode) && finishedAt <= time,
    );
  // Before the pause is lifted, so that the batch cannot be seen to finish without them.
  const startedAt = isOutage ? await store.fleet.time() : 0;
  if (isOutage) await retryUpTo(Number.POSITIVE_INFINITY);
  const batch = await store.batches.steer(key, { ...change, resume: true });
  if (!batch?.outageEndedAt || batch.outageEndedAt < startedAt || !isOutage) return batch;
  return (await retryUpTo(batch.outageEndedAt)) > 0 ? ((await store.batches.control(key)) ?? null) : batch;
}
