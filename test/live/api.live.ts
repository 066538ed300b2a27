import { Anthropic } from '@anthropic-ai/sdk';
import { beforeAll, expect, test } from 'vitest';
import { z } from 'zod';
import { defineAgent, defineConfig } from '../../src/index.js';
import { addClient, addWorker, newNamespace, tool } from '../support/fleet.js';
import { redisUrl } from '../support/redis.js';

const MODEL = 'claude-haiku-5-5';
const LIMITS = { maxCostUsd: 0.025, maxTokens: 2000, maxTurns: 4, timeoutMs: 60_000 };

async function start(agent) {
  const agents = [defineAgent({ name: 'agent', model: MODEL, ...LIMITS, ...agent })];
  const config = defineConfig({ agents, redis: redisUrl(), namespace: newNamespace() });
  return { mill: await addClient(config), work: () => addWorker(config) };
}

// A run would wait for a bad key to be replaced. Counting tokens is free, and fails at once.
beforeAll(async () => {
  await new Anthropic().messages.countTokens({ model: MODEL, messages: [{ role: 'user', content: 'Hello.' }] });
}, 60_000);

test('parallel calls with an error, streaming, the cache, a second exchange and the rate limits', async () => {
  const stock = tool(
    'get_stock',
    ({ item }) => {
      if (item !== 'bolt') throw new Error(`There is no item "${item}". Do not ask again.`);
      return '742 in stock';
    },
    { description: 'How many of one item are in stock.', input: z.object({ item: z.string() }) },
  );
  // Longer than the shortest prefix that any model caches.
  const shelves = Array.from({ length: 700 }, (_, index) => `Shelf ${index} is in aisle ${index % 9}.`);
  const { mill, work } = await start({ system: `You keep a warehouse. ${shelves.join(' ')}`, tools: [stock] });
  const run = await mill.submit(
    'agent',
    'Call get_stock for "bolt" and for "nut", both at once. Then report in about 100 words, with numbers in digits.',
  );
  const events = [];
  const watching = (async () => {
    for await (const event of run.events()) events.push(event);
  })();
  await work();
  await watching;

  const first = await run.result();
  expect(first).toMatchObject({ error: null, turns: 2, toolErrors: 1, text: expect.stringContaining('742') });
  expect(events.filter(({ type }) => type === 'outcome')).toHaveLength(2);
  expect(events.filter(({ type }) => type === 'text').length, 'pieces of streamed text').toBeGreaterThan(1);
  expect(first.usage.cacheReadTokens, 'tokens read from the cache').toBeGreaterThan(0);
  expect(first.costUsd).toBeGreaterThan(0);

  const second = await run.send('How many bolts was that? Use no tool, and answer in digits.');
  expect(await second.result()).toMatchObject({ error: null, text: expect.stringContaining('742') });

  const [{ limits }] = (await mill.fleet.overview()).models;
  expect(limits.map(({ dimension }) => dimension).sort()).toEqual(['input', 'output', 'requests']);
});

test('typed output, without streaming', async () => {
  const { mill, work } = await start({ output: z.object({ city: z.string(), guests: z.int() }), stream: false });
  await work();
  const run = await mill.submit('agent', 'Extract the booking: a table for 4 guests in Lisbon.');
  expect(await run.result()).toMatchObject({ error: null, output: { city: 'Lisbon', guests: 4 } });
});
