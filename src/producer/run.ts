import type { ReadyConfig } from '../config/config.js';
import type { Json } from '../core/json.js';
import type { ResultContent } from '../core/outcome.js';
import type { RunResult } from '../core/result.js';
import { cancelRun, noSuchRun, retryRun } from '../runs/control.js';
import type { RunEvent } from '../runs/events.js';
import { detailsOf, type RunDetails, type RunSummary, summaryOf } from '../runs/view.js';
import { awaitResult, followRun } from '../runs/watch.js';
import type { StoredRun } from '../store/operations.js';
import type { Store } from '../store/store.js';

/** A handle on a run. It holds nothing: any process can make one from the id. */
export class Run<Output = Json> {
  readonly #store: Store;
  readonly #config: ReadyConfig;

  constructor(
    store: Store,
    config: ReadyConfig,
    readonly id: string,
  ) {
    this.#store = store;
    this.#config = config;
  }

  /** Waits for the end. A run that failed resolves too, with its `error`. */
  result({ signal }: { signal?: AbortSignal } = {}): Promise<RunResult<Output>> {
    return awaitResult(this.#store, this.id, signal) as Promise<RunResult<Output>>;
  }

  /** All that has happened, from the start or after the event with this id, and then what happens, up to the end. */
  events({ after, signal }: { after?: string; signal?: AbortSignal } = {}): AsyncGenerator<RunEvent<Output>> {
    return followRun(this.#store, this.id, after, signal) as AsyncGenerator<RunEvent<Output>>;
  }

  async status(): Promise<RunSummary> {
    return summaryOf(await this.#read());
  }

  /** The status, with the transcript and the result. */
  async details(): Promise<RunDetails<Output>> {
    return detailsOf(await this.#read(0)) as RunDetails<Output>;
  }

  /** The whole of a result that was cut for the model. Null for one that was not. */
  async wholeResult(callId: string): Promise<ResultContent | null> {
    const stored = await this.#store.call('wholeResult', { id: this.id, key: callId });
    return stored && 'content' in stored.outcome ? stored.outcome.content : null;
  }

  /** Stops the model and the tools, wherever they run. False if the run had already ended. */
  async cancel(): Promise<boolean> {
    await this.#read();
    return cancelRun(this.#store, this.#config, this.id);
  }

  /** Takes a failed or canceled run on from its last stored turn. */
  retry(): Promise<void> {
    return retryRun(this.#store, this.id);
  }

  async #read(from?: number): Promise<StoredRun> {
    const run = await this.#store.call('read', { id: this.id, from });
    if (!run) throw noSuchRun(this.id);
    return run;
  }
}
