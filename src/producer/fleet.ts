import { z } from 'zod';
import { apiName, checkOptions, count } from '../config/check.js';
import { TurnmillError } from '../core/errors.js';
import type { FleetStatus, Overview } from '../runs/fleet-status.js';
import { fleetStatusOf, MINUTE_MS, overviewOf } from '../runs/fleet-view.js';
import { toolQueue } from '../store/records.js';
import type { Store } from '../store/store.js';
import { Counts } from '../telemetry/counts.js';

const KEPT_MINUTES = 24 * 60;
const MINUTES_AT_ONCE = 120;

const windowOptions = z.strictObject({ minutes: count.max(KEPT_MINUTES).optional() });

/** The fleet as a whole: what it does, who serves what, and what holds it back. */
export class Fleet {
  readonly #store: Store;
  /** Counts go by Redis's clock, so a minute that is over never changes and is read once. */
  readonly #past = new Map<number, Counts>();

  constructor(
    store: Store,
    readonly namespace: string,
  ) {
    this.#store = store;
  }

  async overview({ minutes = 60 }: { minutes?: number } = {}): Promise<Overview> {
    checkOptions('Overview', windowOptions, { minutes }, 'invalid_input');
    const survey = await this.#store.call('survey', {});
    return overviewOf(survey, await this.#recent(survey.now, minutes + 1));
  }

  /** Tools, agents and workers. */
  async status({ minutes = 15 }: { minutes?: number } = {}): Promise<FleetStatus> {
    checkOptions('Status', windowOptions, { minutes }, 'invalid_input');
    const survey = await this.#store.call('survey', {});
    return fleetStatusOf(survey, Counts.sum(await this.#recent(survey.now, minutes)));
  }

  /** All that has been counted in the namespace. It only grows. */
  async counts(): Promise<Counts> {
    return Counts.parse((await this.#store.call('readStats', {})).flat());
  }

  /** No call of the tool starts until it is resumed. Those under way finish. */
  pauseTool(name: string): Promise<void> {
    return this.#setPaused(name, true);
  }

  resumeTool(name: string): Promise<void> {
    return this.#setPaused(name, false);
  }

  async #setPaused(name: string, paused: boolean): Promise<void> {
    if (apiName.safeParse(name).success && (await this.#store.call('pauseQueue', { queue: toolQueue(name), paused })))
      return;
    throw new TurnmillError('not_found', `No tool "${name}" has a queue. Check the name, and the tool's runIn.`);
  }

  async #recent(now: number, length: number): Promise<Counts[]> {
    const current = Math.floor(now / MINUTE_MS);
    const wanted = Array.from({ length }, (_, index) => current - length + 1 + index);
    const found = new Map(wanted.map((minute) => [minute, this.#past.get(minute)]));
    const missing = wanted.filter((minute) => !found.get(minute));
    for (let from = 0; from < missing.length; from += MINUTES_AT_ONCE) {
      const minutes = missing.slice(from, from + MINUTES_AT_ONCE);
      const hashes = await this.#store.call('readStats', { minutes });
      for (const [index, minute] of minutes.entries()) {
        const counts = Counts.parse(hashes[index] as string[]);
        found.set(minute, counts);
        if (minute < current) this.#past.set(minute, counts);
      }
    }
    for (const minute of this.#past.keys()) if (minute < current - KEPT_MINUTES) this.#past.delete(minute);
    return [...found.values()] as Counts[];
  }
}
