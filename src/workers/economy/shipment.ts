import type { ReadyConfig } from '../../config/config.js';
import type { Setback } from '../../core/setback.js';
import type { Model } from '../../model/client.js';
import type { Closing } from '../../store/pool-operations.js';
import type { Store } from '../../store/store.js';
import type { Shutdown, Stage } from '../shutdown.js';

export interface EconomyParts {
  store: Store;
  config: ReadyConfig;
  model: Model;
  shutdown: Shutdown;
}

export interface Hold {
  id: string;
  token: string;
}

export const customIdOf = (shipment: string, index: number): string => `${shipment}_${index}`;

/** Undefined for a request of any other shipment or program. */
export function indexOf(shipment: string, customId: string): number | undefined {
  return customId.startsWith(`${shipment}_`) ? Number(customId.slice(shipment.length + 1)) : undefined;
}

export const failWith = (setback: Setback): Closing => ({ answer: JSON.stringify({ setback }) });

export async function closeShipment(store: Store, hold: Hold, closing: Closing): Promise<void> {
  while (await store.call('closeShipment', { ...hold, closing }));
}

/** Renews the hold on a shipment while a task runs. The task's signal aborts when the worker reaches `until`. */
export async function holding(
  { store, config }: EconomyParts,
  hold: Hold,
  until: Stage,
  task: (signal: AbortSignal) => Promise<void>,
): Promise<void> {
  const controller = new AbortController();
  const unlisten = until.listen(() => controller.abort());
  const renew = (): unknown => store.call('holdShipment', { ...hold, leaseMs: leaseMsOf(config) }).catch(() => {});
  const timer = setInterval(renew, leaseMsOf(config) / 3);
  try {
    await task(controller.signal);
  } finally {
    clearInterval(timer);
    unlisten();
  }
}

export const leaseMsOf = ({ recoveryMs }: ReadyConfig): number => Math.ceil(recoveryMs * 0.8);

/** How long after its sender was last heard of a Message Batch may still appear in the API's list. */
export const settleMsOf = ({ recoveryMs }: ReadyConfig): number => recoveryMs * 4;
