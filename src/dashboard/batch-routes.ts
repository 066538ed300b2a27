import { z } from 'zod';
import { count, usd } from '../config/check.js';
import type { BatchForecast } from './contract.js';
import { type Route, type RouteTable, route } from './route.js';
import { runFields } from './run-routes.js';
import { batch, nothing, queryCount } from './schemas.js';
import { bodyOf } from './streams.js';

const MEDIA_TYPES = { jsonl: 'application/x-ndjson', csv: 'text/csv' };
const limits = z.strictObject({ maxCostUsd: usd.optional(), concurrency: count.optional() });
const flag = z.boolean().optional();

function steering(verb: 'pause' | 'resume' | 'cancel', summary: string): Route<BatchForecast> {
  return route({ summary, input: verb === 'resume' ? limits : nothing, output: batch }, async ({ mill, id, input }) => {
    await mill.batch(id)[verb](input);
    return mill.batch(id).forecast();
  });
}

export const batchRoutes: RouteTable<`batches${string}`> = {
  'GET /api/batches': route(
    {
      summary: 'List batches, newest first',
      input: z.strictObject({ limit: queryCount(200) }),
      output: z.object({ batches: z.array(batch) }),
    },
    async ({ mill, input: { limit = 50 } }) => ({ batches: await mill.batches.forecast({ limit }) }),
  ),
  'POST /api/batches': route(
    {
      summary: 'Submit a run for each row',
      input: limits.extend({
        agent: z.string(),
        rows: z.array(
          z.union(
            [z.string(), z.strictObject(runFields)],
            `Expected a prompt, or an object with ${Object.keys(runFields).join(', ')}`,
          ),
        ),
        id: z.string().optional(),
        economy: flag,
        reuse: flag,
        fresh: flag,
      }),
      output: batch,
      status: 202,
      keyed: true,
      large: true,
    },
    async ({ mill, context, input: { agent, rows, ...options } }) => {
      const once = Boolean(context.req.header('idempotency-key'));
      return (await mill.submitBatch(agent, rows, { ...options, once })).forecast();
    },
  ),
  'GET /api/batches/:id': route(
    { summary: "A batch's progress, cost and failures", input: nothing, output: batch },
    ({ mill, id }) => mill.batch(id).forecast(),
  ),
  'POST /api/batches/:id/pause': steering('pause', 'Start no more calls'),
  'POST /api/batches/:id/resume': steering('resume', 'Go on after a pause'),
  'POST /api/batches/:id/cancel': steering('cancel', 'Cancel every row that has not finished'),
  'POST /api/batches/:id/retry': route(
    {
      summary: 'Take each failed row on from its last stored turn',
      input: nothing,
      output: z.object({ retried: z.int() }),
    },
    async ({ mill, id }) => ({ retried: await mill.batch(id).retryFailed() }),
  ),
  'GET /api/batches/:id/results': route(
    {
      summary: 'Download the results so far, in input order',
      input: z.strictObject({ format: z.enum(['jsonl', 'csv']).optional() }),
      output: Object.values(MEDIA_TYPES),
    },
    async ({ mill, id, context, readOnly, input: { format = 'jsonl' } }) => {
      const partial = (await mill.batch(id).status()).state === 'finished' ? '' : '.partial';
      return context.body(bodyOf(mill.batch(id).text(format, { deliver: !readOnly })), 200, {
        'content-type': `${MEDIA_TYPES[format]}; charset=utf-8`,
        'content-disposition': `attachment; filename="${id.replace(/[^\w-]/g, '_').slice(0, 100)}${partial}.${format}"`,
      });
    },
  ),
};
