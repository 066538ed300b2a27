import { base, dispatch } from './base.js';
import { calls } from './calls.js';
import { governor } from './governor.js';
import { groups } from './groups.js';
import { jobs } from './jobs.js';
import { pool } from './pool.js';
import { reads } from './reads.js';
import { runs } from './runs.js';
import { submit } from './submit.js';
import { sweep } from './sweep.js';
import { take } from './take.js';
import { turns } from './turns.js';

/** Each part uses only those before it. */
export const script: string = [
  base,
  jobs,
  runs,
  groups,
  governor,
  calls,
  turns,
  take,
  submit,
  sweep,
  pool,
  reads,
  dispatch,
].join('');
