import { type Archive, isDamage } from '../archive/archive.js';
import { splitName } from '../archive/names.js';
import { messageOf } from '../core/errors.js';
import { finishDeletions } from '../engine/archiving.js';
import type { BatchObject, PageObject, RunObject } from '../store/archive/objects.js';
import { type BatchControl, batchIdOf } from '../store/schema/index.js';
import { redisFull } from '../store/script-errors.js';
import type { Store } from '../store/store.js';

export interface Restored {
  /** Those that Redis did not have. */
  runs: number;
  batches: number;
  /** What could not be restored, a sentence each. */
  problems: string[];
}

interface Version {
  name: string;
  version: string;
}

const OBJECTS_AT_ONCE = 16;

/** For each object under a folder, its versions, the latest first. */
async function versionsIn(archive: Archive, folder: string): Promise<Map<string, Version[]>> {
  const objects = new Map<string, Version[]>();
  for (const name of (await archive.list(folder)).sort().reverse()) {
    const split = splitName(name);
    if (split) objects.set(split.stem, [...(objects.get(split.stem) ?? []), { name, version: split.version }]);
  }
  return objects;
}

async function forEachObject(
  objects: Iterable<Version[]>,
  work: (versions: Version[]) => Promise<void>,
): Promise<void> {
  const left = [...objects].values();
  const workThrough = async (): Promise<void> => {
    for (const versions of left) await work(versions);
  };
  await Promise.all(Array.from({ length: OBJECTS_AT_ONCE }, workThrough));
}

/** Batches come first, with no rows, then the runs, and last what the pages know of the rows. */
class Restorer {
  readonly restored: Restored = { runs: 0, batches: 0, problems: [] };

  constructor(
    private readonly store: Store,
    private readonly archive: Archive,
  ) {}

  async restore(): Promise<void> {
    const folders = new Map<string, Map<string, Version[]>>();
    for (const [stem, versions] of await versionsIn(this.archive, 'batches/')) {
      const [folder, part] = stem.split(/\/(?=[^/]*$)/) as [string, string];
      folders.set(folder, (folders.get(folder) ?? new Map()).set(part, versions));
    }
    const begun: [BatchControl, Map<string, Version[]>][] = [];
    for (const parts of folders.values()) {
      const control = await this.beginBatch(parts);
      if (control) begun.push([control, parts]);
    }
    for (const runs of await this.runsDeepestFirst()) await forEachObject(runs, (run) => this.restoreRun(run));
    for (const [control, parts] of begun) await this.endBatch(control, parts);
  }

  /**
   * A deletion reaches only the sub-agents' runs that Redis knows of, so they come back before the run above them.
   * Only an object tells its depth, and it is read again later because all of them may not fit in memory.
   */
  private async runsDeepestFirst(): Promise<Version[][][]> {
    const levels = new Map<number, Version[][]>();
    await forEachObject((await versionsIn(this.archive, 'runs/')).values(), async (versions) => {
      const run = await this.latest<RunObject>(versions, 'run');
      if (!run) return;
      const { depth = 0 } = run.object.control;
      const runs = levels.get(depth) ?? [];
      runs.push(run.versions);
      levels.set(depth, runs);
    });
    return [...levels].sort(([a], [b]) => b - a).map(([, runs]) => runs);
  }

  private async beginBatch(parts: Map<string, Version[]>): Promise<BatchControl | undefined> {
    const { restoring } = this.store.archive;
    const erasures = await restoring.erasures();
    const batch = await this.latest<BatchObject>(parts.get('batch') ?? [], 'batch');
    if (!batch) return undefined;
    const usable = [...new Map(parts).set('batch', batch.versions)];
    const versions = Object.fromEntries(usable.map(([part, all]) => [part, all.map(({ version }) => version)]));
    const state = await restoring.beginBatch(batch.object, versions, erasures);
    if (state === 'stale') return this.beginBatch(parts);
    return state === 'stored' ? batch.object.control : undefined;
  }

  private async restoreRun(versions: Version[]): Promise<void> {
    const { restoring } = this.store.archive;
    const erasures = await restoring.erasures();
    const run = await this.latest<RunObject>(versions, 'run');
    if (!run) return;
    const { id, group, createdAt } = run.object.control;
    const own = [run.version];
    for (const earlier of run.versions.slice(1)) {
      // Another run may have had the id, in a Redis that was lost before.
      const isSameRun = (await this.latest<RunObject>([earlier], 'run'))?.object.control.createdAt === createdAt;
      if (isSameRun) own.push(earlier.version);
    }
    const state = await restoring.run(run.object, own, erasures);
    if (state === 'stale') return this.restoreRun(versions);
    if (state === 'crowded') throw redisFull();
    if (state === 'no_batch')
      this.restored.problems.push(`Run "${id}" is left out, because its batch ${batchIdOf(group)} is lost.`);
    if (state === 'stored') this.restored.runs++;
  }

  private async endBatch(control: BatchControl, parts: Map<string, Version[]>): Promise<void> {
    const { restoring } = this.store.archive;
    for (const [part, versions] of parts) {
      const page = part === 'batch' ? undefined : await this.latest<PageObject>(versions.slice(0, 1), 'rows');
      if (page?.object.revision === control.revision) await restoring.rows(control.key, page.object.rows);
    }
    const lacking = await restoring.endBatch(control);
    this.restored.batches++;
    const id = batchIdOf(control.key);
    if (lacking > 0)
      this.restored.problems.push(`Batch ${id} lacks ${lacking} of its rows. Submit it again to run them.`);
  }

  /** The latest version that can be read, and the `versions` from it on. A damaged one must not have those erased. */
  private async latest<T>(
    versions: Version[],
    kind: 'run' | 'batch' | 'rows',
  ): Promise<{ object: T; version: string; versions: Version[] } | undefined> {
    for (const [index, { name, version }] of versions.entries()) {
      try {
        const object = await this.store.archive.place.read<T>(name, kind, 'An object');
        return { object, version, versions: versions.slice(index) };
      } catch (error) {
        if (!isDamage(error)) throw error;
        // One that has been erased since it was listed is no loss.
        if (await this.archive.has(name)) this.restored.problems.push(messageOf(error));
      }
    }
    return undefined;
  }
}

export async function restoreArchive(store: Store): Promise<Restored> {
  const restorer = new Restorer(store, await store.archive.place.open({ records: true }));
  await finishDeletions(store);
  await restorer.restore();
  await finishDeletions(store);
  return restorer.restored;
}
