import { messageOf } from '../../core/errors.js';
import { followShipment } from './poller.js';
import { MAX_TURNS, sendPool } from './pooler.js';
import { type EconomyParts, leaseMsOf } from './shipment.js';

export const ECONOMY_TICK_MS = 100;
const IDLE_MS = 900;
const LOOKS_AT_ONCE = 4;

/** A coordinator's share of the economy lane. It sends one pool at a time, which bounds its memory. */
export class EconomyLane {
  private readonly sending = new Set<Promise<unknown>>();
  private readonly looking = new Set<Promise<unknown>>();

  constructor(private readonly parts: EconomyParts) {}

  get busy(): boolean {
    return this.sending.size + this.looking.size > 0;
  }

  /** Starts what is due. True when more may be. */
  async tick(): Promise<boolean> {
    const { parts } = this;
    const { store, config, shutdown } = parts;
    const token = store.inbox.token();
    const { pool, shipment, now, more, busy } = await store.call('claimEconomyWork', {
      agents: [...config.agents.keys()],
      token,
      leaseMs: leaseMsOf(config),
      maxTurns: this.sending.size === 0 ? MAX_TURNS : undefined,
      follows: this.looking.size < LOOKS_AT_ONCE,
    });
    if (pool) this.track(this.sending, sendPool(parts, pool));
    if (shipment) this.track(this.looking, followShipment(parts, shipment, token, now));
    if (!busy && !more) await shutdown.draining.sleep(IDLE_MS);
    return more || shipment !== undefined;
  }

  /** Resolves when what is under way has ended. */
  async drain(): Promise<void> {
    await Promise.all([...this.sending, ...this.looking]);
  }

  private track(tasks: Set<Promise<unknown>>, task: Promise<void>): void {
    const { store } = this.parts;
    const tracked: Promise<unknown> = task
      .catch((error: unknown) => store.closed || store.log.error({ err: error }, messageOf(error)))
      .finally(() => tasks.delete(tracked));
    tasks.add(tracked);
  }
}
