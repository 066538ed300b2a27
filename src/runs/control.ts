import type { ReadyConfig } from '../config/config.js';
import { TurnmillError } from '../core/errors.js';
import { batchIdOf, type RunControl } from '../store/records.js';
import type { Store } from '../store/store.js';
import { openLease } from './acquire.js';
import { drive } from './drive.js';

const DAY_MS = 86_400_000;

export function keepMsOf(config: ReadyConfig, agent: string): number {
  return Math.ceil((config.agents.get(agent)?.retentionDays ?? config.retentionDays) * DAY_MS);
}

export function noSuchRun(id: string): TurnmillError {
  return new TurnmillError('not_found', `There is no run "${id}". It may have expired, or be in another namespace.`);
}

/** A client may have no config, and then the coordinators' word holds. */
async function keepMsFor(store: Store, config: ReadyConfig, { agent, group }: RunControl): Promise<number> {
  const announced = config.agents.has(agent) || batchIdOf(group) ? [] : (await store.call('fleet', {})).agents;
  return announced.find(({ name }) => name === agent)?.keepMs ?? keepMsOf(config, agent);
}

/** Ends a run through the same loop that a coordinator would use, so that it needs no worker. False if it had ended. */
export async function cancelRun(store: Store, config: ReadyConfig, id: string): Promise<boolean> {
  const holder = { id, token: store.inbox.token() };
  const work = await store.call('seize', holder);
  if (!work) return false;
  const { agent } = work.control;
  const unreachable = (): never => {
    throw new Error('A run that is being stopped only closes its calls and finishes.');
  };
  const keepMs = await keepMsFor(store, config, work.control);
  const lease = await openLease(store, holder, work, config.agents.get(agent), config.prices);
  const effects = { gateOf: unreachable, callModel: unreachable, countTokens: unreachable, wait: unreachable };
  const result = await drive(lease, { ...effects, nextPermit: () => undefined, keepMs });
  if (!result) await cancelRun(store, config, id);
  return (result?.status ?? 'canceled') === 'canceled';
}

export async function retryRun(store: Store, id: string): Promise<void> {
  const reply = await store.call('retry', { id, token: store.inbox.token() });
  if (!reply) throw noSuchRun(id);
  if (reply.reopened) return;
  throw new TurnmillError('conflict', `Run "${id}" is ${reply.status}. Only a failed or canceled run can be retried.`);
}
