/** The version of everything that Turnmill stores. */
export const FORMAT = 2;

interface Key {
  type: 'string' | 'hash' | 'list' | 'set' | 'zset' | 'bullmq';
  /** What follows the name and a colon. It comes last, so that no id can reach another's key. */
  of?: string;
  /** For a hash with fixed fields. A name that ends in a colon stands for many. */
  fields?: readonly string[];
}

/**
 * Every key of a namespace. In TypeScript and in Lua alike, `keys.run(id)` is the key `<prefix>run:<id>`. The records
 * that are named here are listed in records.ts.
 */
export const KEYS = {
  /** The format's number. Every script checks it. */
  format: { type: 'string' },
  /** What a migration has left to do, until it is done. */
  migration: { type: 'string' },
  /** Text, in a namespace that was in format 1. A process of that format counts here before it writes, and so cannot. */
  writes: { type: 'string' },
  /** Counts up. It orders runs by age, and the turns of lines. */
  seq: { type: 'string' },
  /** The reply to an operation that must take effect once, for a minute. */
  answered: { type: 'string', of: 'token' },
  /** The token of whoever does a job that needs only one doer, for as long as it renews the key. */
  lease: { type: 'string', of: 'job' },

  /**
   * `control` is a `RunControl`, and the only field that Lua reads. `result` exists when the run has ended, and `reply`
   * while a Message Batch's reply waits to be taken up. `exchange:N` is the index of that exchange's first entry,
   * `sent:ID` is a `SentMessage`, and `hook:JOB` is the result that an `onFinish` job is to be given. An archived row
   * has `calls` until its page does.
   */
  run: {
    type: 'hash',
    of: 'run',
    fields: [
      'control',
      'scores',
      'progress',
      'settings',
      'context',
      'result',
      'reply',
      'calls',
      'exchange:',
      'sent:',
      'hook:',
    ],
  },
  /** Its entries, as many as `control.entries`. Entries are only added, unless a row starts again from its input. */
  transcript: { type: 'list', of: 'run' },
  /** For each call of the open turn: `control:N` is a `CallControl`, `use:N` the call, and `outcome:N` its outcome. */
  calls: { type: 'hash', of: 'run', fields: ['control:', 'use:', 'outcome:'] },
  /** `{ outcome }` by call id: those that the transcript has only excerpts of, and the open turn's large ones. */
  outcomes: { type: 'hash', of: 'run' },
  /** An outcome that is too large for a script. Its value in `outcomes` is empty. On its way it is incoming, and expires. */
  largeOutcome: { type: 'string', of: 'CALL-ID RUN-ID' },
  incomingOutcome: { type: 'string', of: 'token' },
  /**
   * The `outcomes` and `transcript` of a run that is being forked or brought back, which are too large for a script. Each
   * expires, and begins with an empty field or item unless it has done so midway.
   */
  stagedOutcomes: { type: 'hash', of: 'token' },
  stagedEntries: { type: 'list', of: 'token' },
  /** For each message that waits for its exchange, two items: its `MessageOptions`, and its content. */
  messages: { type: 'list', of: 'run' },
  /** The same for each message that waits to join the exchange under way. */
  steers: { type: 'list', of: 'run' },
  /** Run ids by `seq`: `NAME:VALUE` for an agent, tag, group, parent, status, waiting or error. */
  index: { type: 'zset', of: 'filter' },
  /** Run ids by when upkeep must look at them. It holds every run that has a job, a deadline or a stop. */
  checks: { type: 'zset' },
  /** `run:ID` or a batch's key, by when upkeep is to cancel or delete it. Retention is an intent for later. */
  intents: { type: 'zset' },
  /** `CALL-INDEX RUN-ID` by when it was asked. The scope is `all`, a batch's key, or `run:ID` with its sub-agents. */
  approvals: { type: 'zset', of: 'scope' },
  /** An `AgentSnapshot` by its hash, and how many of the runs' `definitions` name it. None has no use. */
  snapshots: { type: 'hash' },
  snapshotUses: { type: 'hash' },

  /** `control` is a `GroupControl` or a `BatchControl`. A group without limits goes with its last unfinished run. */
  group: { type: 'hash', of: 'group', fields: ['control', 'columns', 'earlierColumns', 'note:'] },
  /** Its runs that wait for a place, in order. At score 0 are started rows whose calls wait for the pause to end. */
  backlog: { type: 'zset', of: 'group' },
  /** Its runs that are under way, but for sub-agents. */
  started: { type: 'set', of: 'group' },
  /** How many of a tenant's places each of its batches has. One that has none is not here. */
  batchPlaces: { type: 'hash', of: 'group' },
  /** A tenant's batches that wait for one of its places, next first. */
  placeLine: { type: 'zset', of: 'group' },
  /** A batch's rows of its present revision, as run ids by position. */
  positions: { type: 'zset', of: 'group' },
  /** The list that a submission is replacing, with `earlierColumns`, until one is sealed. */
  earlierPositions: { type: 'zset', of: 'group' },
  /** The keys of the batches whose `trialOf` this is, by when they were created. */
  trials: { type: 'zset', of: 'group' },
  /** Groups by when more of their runs may be able to move. One that is paused or at its cap is not here. */
  groupChecks: { type: 'zset' },
  /** The keys of the groups that have limits or stored runs, all at score 0. */
  tenants: { type: 'zset' },
  /** A `DayUsage` by day. It outlives the group's runs, so it is found by a digest and does not hold the name. */
  usage: { type: 'hash', of: 'SHA-1 of a group' },
  /** Batches' keys by when they were created. */
  batches: { type: 'zset' },

  /** The runs of one group that wait for a resource, oldest first. A resource is `model NAME`, `economy` or `pool AGENT`. */
  line: { type: 'zset', of: 'resource and group' },
  /** The groups whose lines take turns at a resource, next first. One that is blocked is not here. */
  turns: { type: 'zset', of: 'resource' },
  /** The resources that grant permits and have lines in turn. */
  contested: { type: 'set' },
  /** A `GovernorState` for each model. */
  governor: { type: 'hash' },
  /** The same, in one field, for a model of a group's own account. It lapses when it is not used. */
  accountGovernor: { type: 'hash', of: 'MODEL#ACCOUNT' },

  /** Turnmill's record of one Message Batch. `control` is a `ShipmentControl`, and `plan` a `ShipmentPlan`. */
  shipment: { type: 'hash', of: 'shipment', fields: ['control', 'plan', 'batchId', 'closing'] },
  /** By index, the run of each turn that has no result yet, or nothing if the run has stopped waiting. */
  shipmentTurns: { type: 'hash', of: 'shipment' },
  /** An agent's shipments, by when to look at each again. */
  shipments: { type: 'zset', of: 'agent' },

  /**
   * `id` names the archive's mark. `scanned` is the `seq` up to which older runs have been looked for, until all have.
   * `deleted:KEY` is when a batch was deleted that had not been restored in full.
   */
  archive: { type: 'hash', fields: ['id', 'location', 'scanned', 'writes', 'erasures', 'deleted:'] },
  /** What a worker has lately failed to do there. It expires. */
  archiveProblem: { type: 'string' },
  /** The items of lua/lib/archive.lua that are to be written, by when they changed, or at 0 or less if they cannot wait. */
  toArchive: { type: 'zset' },
  /** The batches' parts in `toArchive` whose last write failed. Each may carry a deletion, so no submission holds it back. */
  givenUp: { type: 'set' },
  /** Every object is named by its run or in `copies`, or else is a draft until a time, or is to be erased. */
  drafts: { type: 'zset' },
  toErase: { type: 'set' },
  /** Drafts whose writers have not been heard from since, and so may yet have written them, by when to erase each again. */
  lapsedDrafts: { type: 'zset' },
  /** The version of each of a batch's objects, by part. */
  copies: { type: 'hash', of: 'group' },
  /** For each page of a batch, how many of its rows have changed since it was last claimed. */
  unpaged: { type: 'hash', of: 'group' },
  /** The Files API's ids of what deleted batches had uploaded, each with a space and its tenant if it has one. */
  uploads: { type: 'set' },

  /** BullMQ's own keys. Only bullmq/ and lua/lib/bullmq.lua know their layout. */
  q: { type: 'bullmq', of: 'queue' },
  /** The queues that may have jobs. */
  queues: { type: 'set' },
  /** The queues that a person has paused. */
  pausedQueues: { type: 'set' },
  /** Why a tool has thrown RetryLater, until its queue may go on. */
  pause: { type: 'string', of: 'queue' },
  /** For equal calls to a tool with `share`: the call that leads, those that wait for it, and for `forMs` its outcome. */
  sharedBy: { type: 'string', of: 'digest and group' },
  sharers: { type: 'set', of: 'digest and group' },
  shared: { type: 'string', of: 'digest and group' },
  /** How much of a tool's outcomes has been kept in its present `forMs`. */
  sharedBytes: { type: 'string', of: 'tool' },
  /** When the latest calls under a tool's rate limit started. */
  starts: { type: 'list', of: 'limit' },
  /** For one key of a tool: `CALL-INDEX RUN-ID` of the calls that wait, the jobs that may be running, and recent starts. */
  keyLine: { type: 'zset', of: 'digest' },
  keyJobs: { type: 'set', of: 'digest' },
  keyStarts: { type: 'zset', of: 'digest' },
  /** The token and the jobs of a worker's last take from a queue, in case its reply is lost. */
  took: { type: 'string', of: 'worker and queue' },
  /** Ends a worker's wait for BullMQ's markers. */
  nudge: { type: 'zset', of: 'listener' },

  /** A `WorkerRecord` by id, and the ids by when each lapses. The two hold the same ids. */
  roster: { type: 'hash' },
  lapses: { type: 'zset' },
  /** `AgentFacts` by name, from the newest coordinator. */
  agents: { type: 'hash' },
  /** Counts by name: all of them, and under `MINUTES:STEP` those of each recent step. */
  stats: { type: 'hash' },
  recentStats: { type: 'hash', of: 'step' },
} as const satisfies Record<string, Key>;

export type KeyName = keyof typeof KEYS;
export type Keys = {
  [Name in KeyName]: (typeof KEYS)[Name] extends { of: string } ? (id: string) => string : () => string;
};

/** The braces keep a namespace on one shard of a Cluster. */
export const prefixOf = (namespace: string): string => `turnmill:{${namespace}}:`;

/** What comes between the prefix and the id. */
export const stemOf = (name: KeyName): string => ('of' in KEYS[name] ? `${name}:` : name);

export function keysUnder(prefix: string): Keys {
  const names = Object.keys(KEYS) as KeyName[];
  return Object.fromEntries(names.map((name) => [name, (id = '') => prefix + stemOf(name) + id])) as Keys;
}

export const agentQueue = (name: string): string => `agent-${name}`;
export const toolQueue = (name: string): string => `tool-${name}`;
export const resourceQueue = (resource: string, agent: string, held = 0): string =>
  `resource-${resource}.${agent}${held > 0 ? `+${held}` : ''}`;
export const hookQueue = (agent: string): string => `finish-${agent}`;
export const groupKey = (name: string): string => `group:${name}`;
export const batchKey = (id: string): string => `batch:${id}`;
export const groupNameOf = (key: string | undefined): string | undefined => key?.match(/^group:(.*)$/s)?.[1];
/** The key of the group that a run, or its batch, was submitted to. */
export const tenantOf = ({ tenant, group }: { tenant?: string; group?: string }): string | undefined =>
  tenant ?? (group?.startsWith('group:') ? group : undefined);
export const batchIdOf = (group: string | undefined): string | undefined => group?.match(/^batch:(.*)$/s)?.[1];
