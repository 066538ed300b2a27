import { toWellFormedJson } from '../../core/json.js';
import { priceOf } from '../../core/money.js';
import { billOf } from '../../core/reply.js';
import { backoffMs, type ModelAnswer } from '../../core/setback.js';
import { BatchApi, statusOfFailure } from '../../model/batches.js';
import { toSetback } from '../../model/failures.js';
import type { Operations } from '../../store/operations.js';
import type { Closing, Shipment } from '../../store/pool-operations.js';
import { spendingOf } from '../../store/records.js';
import { closeShipment, type EconomyParts, failWith, type Hold, holding, indexOf, settleMsOf } from './shipment.js';

const POLL_MS = { first: 100, most: 30_000 };
const CHUNK = { results: 200, chars: 1_000_000 };
/** Failed looks in a row, before results count as missing or the Message Batch as out of reach. */
const PATIENCE = 4;
/** How long the API keeps results. */
const RESULTS_KEPT_MS = 29 * 86_400_000;

type Release = Partial<Omit<Operations['releaseShipment'][0], keyof Hold>>;

/** One look at a shipment, which ends by closing it or by saying when to look again. */
class Look {
  private readonly failures: number;

  constructor(
    private readonly parts: EconomyParts,
    private readonly shipment: Shipment,
    private readonly hold: Hold,
    private readonly api: BatchApi,
    /** When the look began, by Redis's clock. */
    private readonly now: number,
  ) {
    this.failures = shipment.failures ?? 0;
  }

  async take(): Promise<void> {
    const { closing, batchId, abandoned } = this.shipment;
    if (closing) return this.close(closing);
    if (!batchId) return this.search();
    const status = await this.api.status(batchId);
    if (status === 'ended') return this.deliver(batchId);
    if (status === 'in_progress' && abandoned) await this.api.cancel(batchId);
    return this.release({});
  }

  /** The turns may have been paid for, so they are not sent again for as long as their results could still be read. */
  async fail(error: unknown): Promise<void> {
    const { batchId, abandoned, createdAt } = this.shipment;
    const { kind, message: reason, retryAfterMs = 0 } = toSetback(error);
    const failures = this.failures + 1;
    const message = `${batchId ? `Message Batch ${batchId}` : 'The list of Message Batches'} cannot be read: ${reason}`;
    this.parts.store.log.warn({ batchId, reason }, 'A Message Batch cannot be read');
    const needsPerson = kind === 'account' || (kind === 'permanent' && failures >= PATIENCE);
    if (this.now - createdAt > RESULTS_KEPT_MS || (abandoned && needsPerson && failures >= PATIENCE)) {
      return this.close(failWith({ kind: 'transient', message }));
    }
    return this.release({
      failures,
      afterMs: Math.max(retryAfterMs, backoffMs(failures, 250, POLL_MS.most, Math.random())),
      halt: needsPerson ? `${message} Resume with a key of the same workspace, or cancel the batch.` : undefined,
    });
  }

  async release(release: Release): Promise<void> {
    const age = this.now - this.shipment.createdAt;
    const afterMs = Math.round(Math.min(POLL_MS.most, Math.max(POLL_MS.first, age / 4)));
    await this.parts.store.call('releaseShipment', { ...this.hold, afterMs, ...release });
  }

  private close(closing: Closing): Promise<void> {
    return closeShipment(this.parts.store, this.hold, closing);
  }

  /** Finds out whether a Message Batch was created. Only its results, once it has ended, say whose it is. */
  private async search(): Promise<void> {
    const { id, count, watermark, candidates, doubtedAt } = this.shipment;
    const isSettled = this.now >= doubtedAt + settleMsOf(this.parts.config);
    const running: string[] = [];
    for (const batchId of candidates ?? (await this.api.candidates(watermark, count))) {
      const isOurs = await this.identify(batchId);
      if (isOurs) return void (await this.parts.store.call('recordShipment', { id, batchId }));
      if (isOurs === undefined) running.push(batchId);
    }
    if (!isSettled) return this.release({});
    // The list is final now, so other programs' later batches cannot keep the turns waiting.
    if (running.length > 0) return this.release({ candidates: running });
    return this.close(failWith({ kind: 'transient', message: 'Its Message Batch could not be created.' }));
  }

  private async identify(batchId: string): Promise<boolean | undefined> {
    try {
      if ((await this.api.status(batchId)) !== 'ended') return undefined;
      for await (const { customId } of this.api.results(batchId)) {
        return indexOf(this.shipment.id, customId) !== undefined;
      }
    } catch (error) {
      // Its owner has deleted it.
      if (statusOfFailure(error) === 404) return false;
      throw error;
    }
    throw new Error(`The results of ${batchId} are empty.`);
  }

  private async deliver(batchId: string): Promise<void> {
    const { id, count } = this.shipment;
    const seen = new Set<number>();
    let results: Operations['deliver'][0]['results'] = [];
    let answers: string[] = [];
    let chars = 0;
    const flush = async (): Promise<void> => {
      await this.parts.store.call('deliver', { id, results }, answers);
      [results, answers, chars] = [[], [], 0];
    };
    for await (const { customId, answer } of this.api.results(batchId)) {
      const index = indexOf(id, customId);
      if (index === undefined) continue;
      const json = toWellFormedJson(answer);
      seen.add(index);
      results.push({ index, isSetback: answer.setback !== undefined, spent: this.spentOn(answer) });
      answers.push(json);
      chars += json.length;
      if (results.length >= CHUNK.results || chars >= CHUNK.chars) await flush();
    }
    await flush();
    // A download that was cut between two lines looks whole, so it is read again before anything is paid for again.
    if (seen.size < count && this.failures < PATIENCE) throw new Error(`It gave ${seen.size} of ${count} results.`);
    return this.close(failWith({ kind: 'transient', message: `Message Batch ${batchId} has no result for the turn.` }));
  }

  private spentOn(answer: ModelAnswer): Record<string, number> | undefined {
    const used = answer.setback ? answer.setback.usage : answer.reply.usage;
    if (!used) return undefined;
    const { prices } = this.parts.config;
    return spendingOf(billOf({ price: priceOf(this.shipment.model, prices), prices, economy: true }, used));
  }
}

export function followShipment(parts: EconomyParts, shipment: Shipment, token: string, now: number): Promise<void> {
  const hold = { id: shipment.id, token };
  return holding(parts, hold, parts.shutdown.draining, (signal) => {
    const look = new Look(parts, shipment, hold, new BatchApi(parts.model, JSON.parse(shipment.headers), signal), now);
    return look.take().catch((error: unknown) => (signal.aborted ? look.release({ afterMs: 0 }) : look.fail(error)));
  });
}
