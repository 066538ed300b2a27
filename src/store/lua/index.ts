import { base, dispatch } from './base.js';
import { budget } from './budget.js';
import { calls } from './calls.js';
import { conversations } from './conversations.js';
import { gates } from './gates.js';
import { governor } from './governor.js';
import { groups } from './groups.js';
import { hooks } from './hooks.js';
import { jobs } from './jobs.js';
import { outages } from './outages.js';
import { overview } from './overview.js';
import { pool } from './pool.js';
import { reads } from './reads.js';
import { runs } from './runs.js';
import { stats } from './stats.js';
import { submit } from './submit.js';
import { sweep } from './sweep.js';
import { take } from './take.js';
import { turns } from './turns.js';

/**
 * Defines a part only in a script that asks for one of its operations. That keeps the rarer parts off the hot path, and
 * their names out of the 200 that Lua allows in one scope.
 */
function onDemand(part: string): string {
  const wanted = [...part.matchAll(/^function ops\.(\w+)/gm)].map(([, op]) => `asked.${op}`);
  return `if ${wanted.join(' or ')} then${part}end\n`;
}

/** Each part uses only the shared ones before it. */
const shared = [base, jobs, runs, groups, budget, outages, governor, calls, hooks, conversations, turns, take];
const leaves = [gates, submit, sweep, pool, reads, overview, stats];

export const script: string = [...shared, ...leaves.map(onDemand), dispatch].join('');
