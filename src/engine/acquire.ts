import type { ReadyAgent } from '../config/agent.js';
import { type AgentSnapshot, versionOf, withSettings } from '../core/agent.js';
import { worstCaseUsd } from '../core/estimate.js';
import { type Price, priceOf } from '../core/money.js';
import { prefixOf } from '../core/prefix.js';
import type { RunError } from '../core/result.js';
import { progressFor, type Run, withCutOff } from '../core/run.js';
import type { Holder } from '../store/holder.js';
import type { StoredRun } from '../store/replies.js';
import { batchIdOf, groupNameOf, type RunControl, tenantOf } from '../store/schema/index.js';
import { billOf } from '../store/spending.js';
import type { Store } from '../store/store.js';
import { Lease } from './lease.js';

const STOPS: Record<NonNullable<RunControl['stop']>, (agent: string) => string> = {
  canceled: () => 'The run was canceled.',
  worker_crashed: () => 'Every worker that took the run died. See their logs, and retry it.',
  group_budget: () =>
    "Too little is left of the group's budget for the longest reply that maxTokens allows. Raise the budget, lower the agent's maxTokens, or wait for the next period.",
  no_worker: (agent) =>
    `No worker's config has the agent ${agent} any more. Deploy it again and retry the run, or submit it to another agent.`,
};

/** Stands in for the agent of a run that is ended before its first turn, by a process that has no config. */
const NO_AGENT: AgentSnapshot = {
  model: '',
  system: [],
  tools: [],
  callable: [],
  toolChoice: { type: 'auto' },
  parallelTools: true,
  maxTurns: 0,
  maxTokens: 0,
  maxResultChars: 0,
  maxTurnResultChars: 0,
  stream: false,
  params: {},
};

/**
 * The definition that the run must keep. Until an exchange has a reply nothing binds it, so a fix reaches the runs that
 * were waiting for it. The economy lane makes its request from what is stored.
 */
function pinnedHash({ control, entries }: StoredRun): string | undefined {
  const { pinned, definitions, economy, permit, stop } = control;
  const last = entries.at(-1);
  const hasNoReply = last?.kind === 'input' && (entries.length === 1 || last.previous !== undefined);
  return pinned && (!hasNoReply || stop || (economy && permit)) ? definitions?.at(-1)?.hash : undefined;
}

async function snapshotFor(store: Store, stored: StoredRun, agent?: ReadyAgent): Promise<AgentSnapshot> {
  const [{ control }, hash] = [stored, pinnedHash(stored)];
  if (!hash || hash === agent?.hash) return agent?.snapshot ?? NO_AGENT;
  const pinned = (await store.turns.snapshot(hash)) ?? NO_AGENT;
  if (!agent || control.reopenings === control.exchange) return pinned;
  // A run is often retried after its limits were raised or a tool was made optional. The model is told of neither.
  const { maxTurns, maxTokens, timeoutMs, maxCostUsd, callable: today } = agent.snapshot;
  const callable = pinned.callable.map((tool) => {
    return { ...tool, optional: (today.find(({ name }) => name === tool.name) ?? tool).optional };
  });
  return { ...pinned, maxTurns, maxTokens, timeoutMs, maxCostUsd, callable };
}

/** Replies from format 1 do not say what they were made under, which was always the run's first definition. */
async function firstPrefixOf(
  store: Store,
  { control, entries, settings = {} }: StoredRun,
): Promise<string | undefined> {
  const hash = control.definitions?.[0]?.hash;
  const isNeeded = hash && entries.some((entry) => entry.kind === 'reply' && entry.prefix === undefined);
  const first = isNeeded ? await store.turns.snapshot(hash) : undefined;
  return first && prefixOf(withSettings(first, settings));
}

/** Rebuilds a run from what is stored. `agent` is today's definition, which each exchange takes at its first turn. */
export async function rebuildRun(
  store: Store,
  stored: StoredRun,
  agent?: ReadyAgent,
  prices?: Record<string, Price>,
): Promise<Run> {
  const { control, entries, settings } = stored;
  const { id, rowId, depth, stop, retriedAt, spentMs, maxCostUsd } = control;
  const overrides = maxCostUsd === undefined ? (settings ?? {}) : { ...settings, maxCostUsd };
  const effective = withSettings(await snapshotFor(store, stored, agent), overrides);
  const hash = pinnedHash(stored) ?? (stop ? undefined : agent?.hash);
  // What the API refuses of an earlier definition must not hold up the rows that have today's.
  const isEarlier = agent && hash !== agent.hash;
  const progress = progressFor(control, stored.progress, control.delegated && billOf(control.delegated));
  // Every field is there from the start, because Node 20 takes microseconds to add one to a copy.
  return {
    id,
    rowId,
    depth,
    retriedAt,
    spentMs,
    entries,
    prices,
    agent: isEarlier ? { ...effective, hasOwnFields: true } : effective,
    agentVersion: hash && versionOf(hash),
    firstPrefix: await firstPrefixOf(store, stored),
    price: priceOf(effective.model, prices),
    group: groupNameOf(tenantOf(control)),
    inBatch: batchIdOf(control.group) !== undefined,
    economy: control.economy === true,
    budgeted: effective.maxCostUsd !== undefined,
    progress,
    outcomes: [],
    outageEndedAt: undefined,
    delegated: undefined,
    isSteered: false,
    countedTokens: undefined,
    stop: stop && ({ code: stop, message: STOPS[stop](control.agent) } satisfies RunError),
  };
}

export async function openLease(
  store: Store,
  holder: Holder,
  stored: StoredRun,
  agent?: ReadyAgent,
  prices?: Record<string, Price>,
): Promise<Lease> {
  const run = await rebuildRun(store, stored, agent, prices);
  const { stop, permit, economy } = stored.control;
  const lease = new Lease(store, holder, stored, run, pinnedHash(stored) || stop ? undefined : agent);
  // Its last owner was calling the model. The commit that stores this also ends that permit, so it counts once.
  const worstUsd = permit?.used && !economy && (permit.worstUsd ?? (run.group && worstCaseUsd(run)));
  if (worstUsd) lease.run = withCutOff(lease.run, worstUsd);
  return lease;
}
