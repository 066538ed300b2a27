import { type Address, nameOf } from '../archive/names.js';
import { messageOf, TurnmillError } from '../core/errors.js';
import type { Terms, Written } from '../store/archive/work.js';
import type { Store } from '../store/store.js';

const DELETION_TERMS = { count: 8, leaseMs: 60_000 };

export interface Step {
  outcome: 'idle' | 'some' | 'more';
  /** Why a part of it was not done. A step that has failed and written nothing throws instead. */
  failure?: unknown;
}

/**
 * One step of what the archive is owed. Nothing leaves Redis until its object is written, and the archive is seen to be
 * the right one both before and after. Any number of processes may do this at once.
 */
export async function archiveStep(store: Store, terms: Terms): Promise<Step> {
  const { place, runs, work } = store.archive;
  const { drafts, erase, more } = await work.claim(terms);
  if (drafts.length + erase.length === 0) return { outcome: more ? 'more' : 'idle' };
  const written = new Map<Address, Written>();
  const giveUp = (some: Address[], pauseMs = 0): Promise<unknown> =>
    Promise.all(some.map((draft) => work.giveUp(draft, terms, pauseMs)));
  let failure: unknown;
  try {
    const archive = await place.confirm();
    const wholes = await runs.inRedis(drafts.flatMap(({ part, id }) => (part === 'run' ? id : [])));
    const tasks = drafts.map(async (draft) => void written.set(draft, await work.write(archive, draft, wholes)));
    const settled = await Promise.allSettled([erase.length > 0 && archive.remove(erase.map(nameOf)), ...tasks]);
    await archive.flush([...written.values()].flatMap(({ name }) => name ?? []));
    await place.confirm();
    if (erase.length > 0 && settled[0].status === 'fulfilled') await work.noteErased(erase);
    await Promise.all([...written].map(([{ part }, { keep }]) => part === 'run' && keep()));
    // A page changes hundreds of stubs, so each has a script of its own.
    for (const [{ part }, { keep }] of written) if (part !== 'run') await keep();
    failure = settled.find((each) => each.status === 'rejected')?.reason;
    const refused = drafts.filter((draft) => !written.has(draft));
    // Each try leaves an object to erase, and those pile up in Redis while erasing fails too.
    await giveUp(refused, settled[0].status === 'rejected' ? terms.leaseMs : 0);
  } catch (error) {
    await giveUp(drafts);
    throw error;
  }
  if (failure && written.size === 0) throw failure;
  return { outcome: more ? 'more' : 'some', failure };
}

/** Takes the deletions that Redis has recorded to the archive. If that is down, the workers do so when it is back. */
export async function finishDeletions(store: Store): Promise<void> {
  try {
    if (!(await store.archive.place.find())) return;
    // A page that is written again leaves its earlier version to be erased. A busy fleet always has something more.
    for (let lastSteps = 3; lastSteps > 0; ) {
      const { outcome, failure } = await archiveStep(store, DELETION_TERMS);
      if (failure) throw failure;
      if (outcome !== 'more') lastSteps = outcome === 'idle' ? 0 : lastSteps - 1;
    }
  } catch (error) {
    if (!(error instanceof TurnmillError) || error.code !== 'archive_unavailable') throw error;
    store.log.warn(`The deletion is recorded, and a worker will take it to the archive. ${messageOf(error)}`);
  }
}
