import { z } from 'zod';
import type {
  ApiError,
  BatchForecast,
  FleetStatus,
  Overview,
  PendingApproval,
  RunResult,
  RunSummary,
  Session,
} from './contract.js';

/** Widens codes to text, so that a client made from the document survives a new one. */
type Open<T> = T extends string ? string : T extends object ? { [Key in keyof T]: Open<T[Key]> } : T;

/** The schemas that the OpenAPI document names. */
export const named = z.registry<{ id: string }>();

/** The compiler holds a response's schema to the type that the library gives. */
function describes<T>(id: string): <Schema extends z.ZodType<Open<T>>>(schema: Schema) => Schema {
  return (schema) => {
    named.add(schema, { id });
    return schema;
  };
}

export const nothing = z.strictObject({});
export const queryCount = (most: number): z.ZodOptional<z.ZodCoercedNumber> =>
  z.coerce.number().int().positive().max(most).optional();

const [text, int, number, flag, time] = [z.string(), z.int(), z.number(), z.boolean(), z.iso.datetime()];
const json = z.any();
const reason = z.object({ code: text, message: text });
const usage = z.object({ inputTokens: int, outputTokens: int, cacheReadTokens: int, cacheWriteTokens: int });
const status = z.enum(['queued', 'running', 'waiting', 'succeeded', 'failed', 'canceled']);

export const apiError = describes<ApiError>('Error')(z.object({ error: reason }));

export const session = describes<Session>('Session')(
  z.object({ needsToken: flag, authorized: flag, readOnly: flag, namespace: text.nullable() }),
);

export const runResult = describes<Omit<RunResult, 'output'>>('RunResult')(
  z.object({
    id: text,
    runId: text,
    status: status.extract(['succeeded', 'failed', 'canceled']),
    text,
    output: json,
    error: reason.nullable(),
    turns: int,
    toolErrors: int,
    usage,
    costUsd: number.nullable(),
    emptyEnding: z.literal(true).optional(),
  }),
);

export const runSummary = describes<RunSummary>('RunSummary')(
  z.object({
    runId: text,
    agent: text,
    status,
    waiting: reason.nullable(),
    error: reason.nullable(),
    tags: z.array(text),
    group: text.nullable(),
    parentId: text.nullable(),
    batchId: text.nullable(),
    rowId: text.nullable(),
    turns: int,
    costUsd: number.nullable(),
    createdAt: time,
    finishedAt: time.nullable(),
  }),
);

export const runDetails = describes<RunSummary>('RunDetails')(
  runSummary.extend({
    context: json,
    messages: z.array(z.looseObject({ role: text, content: json })),
    entries: z.array(z.looseObject({ kind: text })),
    openCalls: z.array(z.looseObject({ callId: text, tool: text, input: json, state: text })),
    children: z.array(text),
    transcriptDropped: flag,
    result: runResult.nullable(),
  }),
);

export const runTail = describes<RunSummary>('RunTail')(runDetails.omit({ messages: true }).extend({ from: int }));

export const approval = describes<PendingApproval>('Approval')(
  z.object({
    runId: text,
    callId: text,
    agent: text,
    tool: text,
    input: json,
    batchId: text.nullable(),
    rowId: text.nullable(),
    askedAt: time,
    expiresAt: time,
  }),
);

export const decided = approval.extend({ approved: flag, by: text, reason: text.optional() });

export const batch = describes<BatchForecast>('Batch')(
  z.object({
    id: text,
    agent: text,
    source: text.nullable(),
    state: z.enum(['submitting', 'running', 'paused', 'finished']),
    waiting: reason.nullable(),
    paused: reason.nullable(),
    total: int,
    succeeded: int,
    failed: int,
    canceled: int,
    started: int,
    approvals: int,
    causes: z.array(z.object({ code: text, count: int, example: text })),
    turns: int,
    toolErrors: int,
    usage,
    cacheHitRate: number.nullable(),
    costUsd: number.nullable(),
    maxCostUsd: number.nullable(),
    economy: flag,
    createdAt: time,
    finishedAt: time.nullable(),
    etaMs: int.nullable(),
    projectedCostUsd: number.nullable(),
  }),
);

const latency = z.object({ p50Ms: number.nullable(), p95Ms: number.nullable() });
const activity = z.object({
  succeeded: int,
  failed: int,
  canceled: int,
  modelCalls: int,
  modelErrors: int,
  toolCalls: int,
  toolErrors: int,
  costUsd: number,
  usage,
});
const model = latency.extend({
  model: text,
  limits: z.array(z.object({ dimension: text, perMinute: number, used: int, share: number })),
  waiting: int,
  blockedUntil: time.nullable(),
  calls: int,
  errors: int,
  costUsd: number,
  usage,
});

export const overview = describes<Overview>('Overview')(
  z.object({
    runs: z.record(status, int),
    stepMinutes: int,
    series: z.array(activity.extend({ at: time })),
    totals: activity,
    cacheHitRate: number.nullable(),
    models: z.array(model),
    approvals: int,
    workers: int,
    bottleneck: reason.extend({ subject: text.nullable() }),
  }),
);

const queue = z.object({ name: text, backlog: int, active: int, oldestWaitMs: int.nullable(), workers: z.array(text) });
const tool = queue.extend({
  ...latency.shape,
  queued: flag,
  paused: flag,
  concurrency: int.nullable(),
  calls: int,
  errors: int,
  errorRate: number.nullable(),
  wait: latency,
});

export const fleet = describes<FleetStatus>('Fleet')(
  z.object({
    tools: z.array(tool),
    agents: z.array(queue.extend({ model: text.nullable() })),
    workers: z.array(
      z.object({ id: text, host: text, pid: int, startedAt: time, agents: z.array(text), tools: z.array(text) }),
    ),
  }),
);
