import { z } from 'zod';
import { checkOptions, count } from '../config/check.js';
import type { Config, ReadyConfig } from '../config/config.js';
import type { OutputOf } from '../core/agent.js';
import { TurnmillError } from '../core/errors.js';
import type { RunInput } from '../core/input.js';
import type { RunStatus } from '../core/result.js';
import { type BatchOptions, type BatchRow, batchIdFor, listSource, submitBatch } from '../runs/batch-submit.js';
import { type BatchStatus, statusOf } from '../runs/batch-view.js';
import { noSuchRun } from '../runs/control.js';
import {
  type ApprovalFilter,
  type Completion,
  completeCall,
  listApprovals,
  type PendingApproval,
} from '../runs/gates.js';
import { checkAgentName, type SubmitOptions, submitRun } from '../runs/submit.js';
import { type RunSummary, summaryOf } from '../runs/view.js';
import { batchKey, groupKey } from '../store/records.js';
import { Store } from '../store/store.js';
import { createLogger } from '../telemetry/logger.js';
import { Batch } from './batch.js';
import type { FileOptions } from './file-source.js';
import { Run } from './run.js';

type AgentName<C extends Config> = C['agents'][number]['name'];
type Output<C extends Config, Name> = OutputOf<
  string extends AgentName<C> ? unknown : Extract<C['agents'][number], { name: Name }>
>;

export interface RunFilter {
  status?: RunStatus;
  agent?: string;
  batch?: string;
  group?: string;
  /** Runs that have all of these. */
  tags?: string[];
  /** Runs older than the one with this id, for the next page. */
  before?: string;
  /** An error's code. */
  error?: string;
  /** Default 20. */
  limit?: number;
}

const runFilter = z.strictObject({
  status: z.enum(['queued', 'running', 'waiting', 'succeeded', 'failed', 'canceled']).optional(),
  agent: z.string().optional(),
  batch: z.string().optional(),
  group: z.string().optional(),
  tags: z.array(z.string()).min(1).optional(),
  before: z.string().optional(),
  error: z.string().optional(),
  limit: count.optional(),
});
const PAGE = 200;

export type SubmittedBatch<T> = Batch<T> & {
  /** Rows that had finished before this submission. */
  kept: number;
  /** Rows in the file or list, whatever the limit. */
  rows: number;
};

/** The client. It submits, watches and steers, and needs neither tool code nor an API key. */
export class Mill<C extends Config = Config> {
  readonly #store: Store;
  readonly #config: ReadyConfig;
  readonly #onClosed: () => Promise<void>;
  /** Newest first. */
  readonly runs = { list: (filter: RunFilter = {}): Promise<RunSummary[]> => this.#listRuns(filter) };
  readonly batches = {
    list: ({ limit = 20 }: { limit?: number } = {}): Promise<BatchStatus[]> => this.#listBatches(limit),
  };

  /** The calls that wait for a decision, oldest first. */
  readonly approvals = {
    list: (filter: ApprovalFilter = {}): Promise<PendingApproval[]> => listApprovals(this.#store, filter),
  };

  private constructor(store: Store, config: ReadyConfig, onClosed: () => Promise<void>) {
    this.#store = store;
    this.#config = config;
    this.#onClosed = onClosed;
  }

  static async open<C extends Config>(config: ReadyConfig, onClosed: () => Promise<void>): Promise<Mill<C>> {
    return new Mill(await Store.open(config, config.logger ?? createLogger(), 'client'), config, onClosed);
  }

  /** Resolves once Redis has the run. */
  async submit<Name extends AgentName<C>>(
    agent: Name,
    input: RunInput,
    options: SubmitOptions = {},
  ): Promise<Run<Output<C, Name>>> {
    return this.run(await submitRun(this.#store, this.#config, agent, input, options));
  }

  run<T = Output<C, AgentName<C>>>(id: string): Run<T> {
    return new Run(this.#store, this.#config, id);
  }

  /** A run for each row. A row is a prompt, or an object with its `input` and a run's options. */
  async submitBatch<Name extends AgentName<C>>(
    agent: Name,
    rows: Iterable<string | BatchRow> | AsyncIterable<string | BatchRow>,
    options: BatchOptions = {},
  ): Promise<SubmittedBatch<Output<C, Name>>> {
    checkAgentName(this.#config, agent);
    // Text is iterable too, and would become a run for each character.
    if (typeof rows !== 'object' || !rows || !(Symbol.iterator in rows || Symbol.asyncIterator in rows)) {
      throw new TurnmillError('invalid_input', 'submitBatch takes a list of rows. For a file, use submitFile.');
    }
    const list: BatchRow[] = [];
    for await (const row of rows) list.push(typeof row === 'string' ? { input: row } : row);
    const { id, kept } = await submitBatch(
      this.#store,
      this.#config,
      agent,
      listSource(this.#config, agent, list),
      options,
    );
    return Object.assign(this.batch<Output<C, Name>>(id), { kept, rows: list.length });
  }

  /** A run for each row of a file, or of stdin for `-`. `out` is where the results will go, and is checked first. */
  async submitFile<Name extends AgentName<C>>(
    agent: Name,
    path: string,
    {
      prompt,
      attach,
      limit,
      out,
      force,
      ...options
    }: BatchOptions & FileOptions & { out?: string; force?: boolean } = {},
  ): Promise<SubmittedBatch<Output<C, Name>>> {
    checkAgentName(this.#config, agent);
    checkOptions('Batch', z.object({ limit: count.optional() }), { limit }, 'invalid_input');
    const { openBatchFile } = await import('./file-source.js');
    const file = await openBatchFile(this.#config, agent, path, { prompt, attach, limit });
    try {
      const batch = this.batch<Output<C, Name>>(batchIdFor(file, options));
      if (out !== undefined && (await file.isAt(out))) {
        throw new TurnmillError('invalid_input', `${out} is the input. Choose another path for the results.`);
      }
      if (out !== undefined) await batch.checkOutput(out, { force });
      const { kept } = await submitBatch(this.#store, this.#config, agent, file.source(this.#store), options);
      return Object.assign(batch, { kept, rows: file.count });
    } finally {
      await file.close();
    }
  }

  batch<T = Output<C, AgentName<C>>>(id: string): Batch<T> {
    return new Batch(this.#store, this.#config, id);
  }

  /** Settles the call whose tool gave out this token. False if it had an outcome already, which then stands. */
  complete(token: string, outcome: Completion): Promise<boolean> {
    return completeCall(this.#store, token, outcome);
  }

  /** Runs go on without it. Whatever still waits on this client rejects. */
  async close(): Promise<void> {
    if (this.#store.closed) return;
    this.#store.close();
    await this.#onClosed();
  }

  async #listRuns(filter: RunFilter): Promise<RunSummary[]> {
    checkOptions('Filter', runFilter, filter, 'invalid_input');
    const { status, agent, batch, group, tags = [], error, limit = 20 } = filter;
    const groups = [batch === undefined ? [] : batchKey(batch), group === undefined ? [] : groupKey(group)].flat();
    const parts = Object.entries({ status, agent, error, tag: tags, group: groups });
    const named = parts.flatMap(([kind, values = []]) => [values].flat().map((value) => `${kind}:${value}`));
    const last = filter.before === undefined ? undefined : await this.#store.call('read', { id: filter.before });
    if (last === null) throw noSuchRun(filter.before as string);
    const indexes = named.length > 0 ? named : ['all'];
    const runs: RunSummary[] = [];
    for (
      let page: { more: boolean; before?: number } = { more: true, before: last?.control.seq };
      page.more && runs.length < limit;
    ) {
      const found = await this.#store.call('list', {
        indexes,
        limit: Math.min(PAGE, limit - runs.length),
        before: page.before,
      });
      runs.push(...found.runs.map(summaryOf));
      page = found;
    }
    return runs;
  }

  async #listBatches(limit: number): Promise<BatchStatus[]> {
    checkOptions('Filter', runFilter, { limit }, 'invalid_input');
    const keys = await this.#store.call('listBatches', { limit });
    const stored = await Promise.all(keys.map((key) => this.#store.call('readBatch', { key })));
    return stored.flatMap((batch) => (batch ? statusOf(batch) : []));
  }
}
