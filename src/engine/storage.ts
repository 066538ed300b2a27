import type { ArchiveRecord } from '../store/archive/place.js';
import { CROWDED_ABOVE } from '../store/fleet.js';
import type { Store } from '../store/store.js';

/** How much room there is for history, and how the archive is doing. */
export interface StorageStatus {
  /** Of Redis. Null where it has no `maxmemory`, or does not allow INFO. */
  usedBytes: number | null;
  maxBytes: number | null;
  /** `full`: no new run starts. */
  state: 'ok' | 'filling' | 'full';
  archive: ArchiveRecord | null;
  /** What needs a person's attention, with the ways out. */
  warning: string | null;
}

const FILLING_ABOVE = 0.6;
/** More than this waits only for an archive that does not keep up. */
const USUAL_BACKLOG = 1000;

/** Says in two sentences how full Redis is, and what to do. */
export function describeMemory({ usedBytes, maxBytes, state, archive }: Omit<StorageStatus, 'warning'>): string {
  const share = Math.floor((100 * Number(usedBytes)) / Number(maxBytes));
  const effect = state === 'full' ? 'so no new run starts' : `and at ${CROWDED_ABOVE * 100}% no new run starts`;
  const waiting =
    archive && (archive.problem || archive.backlog > USUAL_BACKLOG) ? ' until the archive catches up' : '';
  const orArchive = archive ? '' : ' set TURNMILL_ARCHIVE to move finished runs out,';
  const waysOut = `Raise maxmemory,${orArchive} or make room with turnmill batches delete or runs delete.`;
  return `Redis is ${share}% full, ${effect}${waiting}. ${waysOut}`;
}

export async function storageOf(store: Store): Promise<StorageStatus> {
  const [{ usedBytes, maxBytes }, archive] = await Promise.all([store.fleet.memory(), store.archive.place.describe()]);
  const share = maxBytes ? Number(usedBytes) / maxBytes : 0;
  const state = share > CROWDED_ABOVE ? 'full' : share > FILLING_ABOVE ? 'filling' : 'ok';
  const status = { usedBytes, maxBytes, state, archive } as const;
  const warnings = [
    state !== 'ok' && describeMemory(status),
    archive?.problem && `What the archive refuses waits in Redis. ${archive.problem}`,
  ];
  return { ...status, warning: warnings.filter(Boolean).join(' ') || null };
}
