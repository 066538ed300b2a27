import { base, dispatch } from './base.js';
import { budget } from './budget.js';
import { calls } from './calls.js';
import { clock } from './clock.js';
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

/** Defines a part only in a script that asks for one of its operations, which keeps the rarer ones off the hot path. */
function onDemand(part: string): string {
  const wanted = [...part.matchAll(/^function ops\.(\w+)/gm)].map(([, op]) => `asked.${op}`);
  return `if ${wanted.join(' or ')} then${part}end\n`;
}

/** Hides a part's locals from the parts after it. Those see the functions that it declares without `local`. */
function scoped(part: string): string {
  const shown = [...part.matchAll(/^function (\w+)\(/gm)].map(([, name]) => `local ${name}\n`);
  return `${shown.join('')}do${part}end\n`;
}

/** Each part uses only the shared ones before it. Lua allows 200 names in one scope. */
const shared = [clock, groups, budget, outages, governor, calls, hooks, conversations, turns, take].map(scoped);
const leaves = [gates, submit, sweep, pool, reads, overview, stats].map(onDemand);

export const script: string = [base, jobs, runs, ...shared, ...leaves, dispatch].join('');
