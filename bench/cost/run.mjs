// Usage: node run.mjs SYSTEM. Prints the cost of the workload as JSON.
import assert from 'node:assert/strict';
import Anthropic from '@anthropic-ai/sdk';
import { betaZodTool } from '@anthropic-ai/sdk/helpers/beta/zod';
import { connect, defineAgent, defineConfig, defineTool, startWorker } from 'turnmill';
import { startScriptedModel, toolUse } from 'turnmill/testing';
import { z } from 'zod';
import { startRedis } from '../servers.mjs';

const RUNS = 200;
const TURNS = 10;
const MODEL = 'claude-sonnet-5-5';
/** Dollars for a million tokens, written out so that Turnmill's own table is checked and not trusted. */
const PRICE = { input: 2, output: 10, read: 0.1, write: 2.5, hourWrite: 4 };

// The scripted model counts four bytes as a token.
const tokens = (count) => 'word'.repeat(count);
const system = tokens(4000);
const prompts = Array.from({ length: RUNS }, (_, index) => `Ticket ${index}: ${tokens(100)}`);
const lookUp = { name: 'look_up', description: 'Reads a page of the record.', run: () => tokens(200) };
const input = z.object({ page: z.number() });
const ANSWER = tokens(150);

const model = await startScriptedModel({
  script: ({ turn }) => (turn < TURNS - 1 ? [tokens(30), toolUse('look_up', { page: turn })] : ANSWER),
  record: false,
});

async function runner(caches) {
  const client = new Anthropic(model.clientOptions);
  const mark = caches ? { cache_control: { type: 'ephemeral' } } : {};
  // One after another, so that only the first run writes the shared prefix: the runner's best case.
  for (const content of prompts) {
    const reply = await client.beta.messages.toolRunner({
      model: MODEL,
      max_tokens: 1024,
      thread: false,
      system: [{ type: 'text', text: system, ...mark }],
      tools: [betaZodTool({ ...lookUp, inputSchema: input })],
      messages: [{ role: 'user', content }],
      ...mark,
    });
    assert.equal(reply.content[0].text, ANSWER);
  }
}

async function turnmill(economy) {
  const agent = defineAgent({ name: 'bench', model: MODEL, system, tools: [defineTool({ ...lookUp, input })] });
  const config = defineConfig({ agents: [agent], redis: await startRedis(), anthropic: model.clientOptions });
  await startWorker(config, { guardProcess: false });
  const batch = await (await connect(config)).submitBatch('bench', prompts, { economy });
  const { succeeded, costUsd } = await batch.wait();
  assert.equal(succeeded, RUNS);
  return costUsd;
}

function usdOf(lane) {
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = model.stats[lane];
  const hour = model.stats.hourWriteTokens[lane];
  const writes = (cacheWriteTokens - hour) * PRICE.write + hour * PRICE.hourWrite;
  return (inputTokens * PRICE.input + outputTokens * PRICE.output + cacheReadTokens * PRICE.read + writes) / 1e6;
}

const SYSTEMS = {
  runner: () => runner(false),
  cachingRunner: () => runner(true),
  turnmill: () => turnmill(false),
  economy: () => turnmill(true),
};
const reportedUsd = await SYSTEMS[process.argv[2]]();
const { requests, live, batch } = model.stats;
const total = (name) => live[name] + batch[name];
const hitRate =
  total('cacheReadTokens') / (total('cacheReadTokens') + total('cacheWriteTokens') + total('inputTokens'));
const usd = usdOf('live') + usdOf('batch') / 2;
console.log(JSON.stringify({ usd, reportedUsd, requests, batches: model.batches.length, hitRate }));
process.exit(0);
