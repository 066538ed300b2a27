import { setImmediate } from 'node:timers/promises';
import type { ReadyConfig } from '../config/config.js';
import { TurnmillError } from '../core/errors.js';
import type { RunResult } from '../core/result.js';
import { keepMsOf } from '../core/retention.js';
import type { Stop } from '../store/runs.js';
import { beingRestored } from '../store/script-errors.js';
import type { Store } from '../store/store.js';
import { openLease } from './acquire.js';
import { knownAgent } from './agents.js';
import { drive } from './drive.js';

// A cancel or a delete is recorded first, and then carried out in steps that any process may make. The one that asked
// makes them at once, and upkeep does if that one dies.

const RUNS_AT_ONCE = 100;

function unreachable(): never {
  throw new Error('A run that is being stopped only closes its calls and finishes.');
}

const STOPPING = {
  gateOf: unreachable,
  dispatch: unreachable,
  callModel: unreachable,
  countTokens: unreachable,
  checkOutput: unreachable,
  wait: unreachable,
  nextPermit: () => undefined,
};

/** A client stores its counts at no other time. Runs that end together share one write, which no cancel depends on. */
async function countEnding(store: Store, agent: string, { status }: RunResult): Promise<void> {
  store.stats.add(`runs ${agent} ${status}`);
  await setImmediate();
  await store.saveStats().catch(() => {});
}

/**
 * Ends a run that has been stopped, through the same loop that a coordinator would use, so that it needs no worker. Its
 * sub-agents end too, and so do the messages that were canceled with it. Of several processes that do this at once, each
 * step is stored by one. Gives the first result that this one stored.
 */
export async function endStoppedRun(store: Store, config: ReadyConfig, id: string): Promise<RunResult | undefined> {
  let first: RunResult | undefined;
  for (;;) {
    const stored = await store.runs.load(id, { ifStopped: true });
    if (!stored) return first;
    const { control, pending } = stored;
    const facts = await knownAgent(store, config, control.agent);
    const keepMs = facts ? facts.keepMs : keepMsOf(config, control.agent);
    const holder = { id, token: store.inbox.token() };
    const lease = await openLease(store, holder, stored, config.agents.get(control.agent), config.prices);
    const result = await drive(lease, { ...STOPPING, keepMs, hook: facts?.hasHook });
    if (result) await countEnding(store, control.agent, result);
    first ??= result;
    await Promise.all(Object.values(pending).map(({ child }) => child && endStoppedRun(store, config, child)));
    if (result && control.sends === control.exchange) return first;
  }
}

/** False if there was nothing to end, or the run had its ending already. */
export async function cancelRun(
  store: Store,
  config: ReadyConfig,
  id: string,
  options: Omit<Stop, 'code'> = {},
): Promise<boolean> {
  if (!(await store.runs.stop(id, { code: 'canceled', ...options }))) return false;
  return ((await endStoppedRun(store, config, id))?.status ?? 'canceled') === 'canceled';
}

/** Cancels a run, and removes all that is stored of it and of its sub-agents. False if there was no such run. */
export async function deleteRun(store: Store, config: ReadyConfig, id: string, ifExpired = false): Promise<boolean> {
  for (let existed = false; ; existed = true) {
    const step = (): ReturnType<Store['runs']['delete']> => store.runs.delete(id, ifExpired);
    const {
      state,
      children = [],
      batch,
    } = await step().catch(async (error: unknown) => {
      if (error instanceof TurnmillError) throw error;
      await store.salvageForDeletion(id);
      return step();
    });
    if (batch) throw beingRestored(batch);
    if (state !== 'busy') return existed || state === 'deleted';
    await endStoppedRun(store, config, id);
    await Promise.all(children.map((child) => deleteRun(store, config, child)));
  }
}

/** Makes one step of a batch's cancel or deletion, and says whether more are needed. */
export async function advanceIntent(store: Store, config: ReadyConfig, key: string): Promise<boolean> {
  const { deleting, ids = [] } = await store.batches.nextOfIntent(key, RUNS_AT_ONCE);
  await Promise.all(ids.map((id) => (deleting ? deleteRun(store, config, id) : cancelRun(store, config, id))));
  return ids.length > 0;
}
