import { z } from 'zod';
import { checkOptions } from '../../config/check.js';
import type { ReadyConfig } from '../../config/config.js';
import { refuse, TurnmillError } from '../../core/errors.js';
import { finishDeletions } from '../../engine/archiving.js';
import { deleteRun } from '../../engine/cancel.js';
import { groupKey } from '../../store/schema/index.js';
import type { Store } from '../../store/store.js';

/** A run must match all that is given. */
export interface DeleteFilter {
  tags?: string[];
  group?: string;
  /** Runs that finished before this time. */
  before?: Date;
  /** Only counts them. */
  dryRun?: boolean;
}

const deleteFilter = z.strictObject({
  tags: z.array(z.string().min(1)).min(1).optional(),
  group: z.string().min(1).optional(),
  before: z.date().optional(),
  dryRun: z.boolean().optional(),
});
const RUNS_AT_ONCE = 100;

/** Gives how many runs it has deleted, without counting their sub-agents'. */
export async function deleteRuns(store: Store, config: ReadyConfig, filter: DeleteFilter): Promise<number> {
  checkOptions('Delete', deleteFilter, filter, 'invalid_input');
  const { tags = [], group, before, dryRun } = filter;
  const indexes = [...tags.map((tag) => `tag:${tag}`), ...(group ? [`group:${groupKey(group)}`] : [])];
  if (indexes.length === 0 && !before) refuse('Say which runs to delete, by tags, group or before.');
  let deleted = 0;
  let cursor: number | undefined;
  let refusal: string | undefined;
  // The rows of a batch that is being restored must not keep the other runs from being deleted.
  const passOver = (error: unknown): void => {
    if (!(error instanceof TurnmillError) || error.code !== 'conflict') throw error;
    refusal = error.message;
  };
  do {
    const { runs, next } = await store.lists.find(indexes, RUNS_AT_ONCE, cursor);
    const chosen = runs.filter(
      ({ parent, finishedAt }) => !parent && (!before || Number(finishedAt) < before.getTime()),
    );
    const outcomes = await Promise.all(chosen.map(({ id }) => dryRun || deleteRun(store, config, id).catch(passOver)));
    deleted += outcomes.filter(Boolean).length;
    cursor = next;
  } while (cursor !== undefined);
  if (!dryRun) await finishDeletions(store);
  if (refusal) throw new TurnmillError('conflict', `Some rows are left, and the other runs are deleted. ${refusal}`);
  return deleted;
}
