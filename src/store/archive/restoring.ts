import { toWellFormedJson } from '../../core/json.js';
import type { Link } from '../link.js';
import type { Text } from '../replies.js';
import type { BatchControl } from '../schema/index.js';
import { type BatchObject, isTooLargeForPage, type PageRow, type RunObject, wholeRunOf } from './objects.js';

type State = 'stored' | 'exists' | 'deleted' | 'stale' | 'crowded' | 'no_batch';

/**
 * Rebuilds stubs and batches from the archive's objects. Each step leaves alone what Redis has already. An object's
 * `versions` begin with the latest, and the step that restores it has the others erased.
 */
export class Restoring {
  constructor(private readonly link: Link) {}

  /** To be read before an object is. The object is `stale`, and must be read again, if this has changed since. */
  async erasures(): Promise<number> {
    return Number((await this.link.read<[Text]>(['HGET', this.link.keys.archive(), 'erasures']))[0]);
  }

  /** With the versions of its objects, by part. A batch that is being restored already counts as `stored`. */
  async beginBatch(
    { control, state }: BatchObject,
    versions: Record<string, string[]>,
    erasures: number,
  ): Promise<State> {
    const [args, payloads] = [{ control, versions, erasures, fields: Object.keys(state) }, Object.values(state)];
    return (await this.link.ask<{ state: State }>({ op: 'restoreBatch', access: 'grow', args, payloads })).state;
  }

  async run(object: RunObject, versions: string[], erasures: number): Promise<State> {
    const whole = wholeRunOf({ ...object, entries: object.entries.slice(0, 1), wholeResults: {}, definitions: {} });
    const args = {
      control: whole.control,
      versions,
      erasures,
      large: isTooLargeForPage(whole),
      expiresAt: whole.expiresAt,
    };
    return (await this.link.ask<{ state: State }>({ op: 'restoreRun', access: 'grow', once: true, args })).state;
  }

  async rows(key: string, lines: PageRow[]): Promise<void> {
    const rows = lines.map(({ runId: id, rowId, position, step }) => ({ id, rowId, position, step }));
    const payloads = lines.map(({ scores }) => (scores === undefined ? '' : toWellFormedJson(scores)));
    await this.link.send({ op: 'restoreRows', access: 'grow', args: { key, rows }, payloads });
  }

  /** Gives the number of rows that it lacks. */
  endBatch(control: BatchControl): Promise<number> {
    return this.link.ask({ op: 'endRestoredBatch', access: 'grow', args: { control } });
  }
}
