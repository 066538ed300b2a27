import { expect, test } from 'vitest';
import { reply, toolUse } from '../../src/testing/index.js';
import { addClient, addWorker, MODEL, startFleet, tool } from '../support/fleet.js';
import { echo, prompts, resultsOf, withAgent } from './support.js';

const tools = [tool('lookup', () => 'Found.')];
const sum = (items, pick) => items.reduce((total, item) => total + pick(item), 0);
const bill = (usage, { input, output, cacheRead, cacheWrite } = { input: 2, output: 10 }) =>
  (usage.inputTokens * input +
    usage.outputTokens * output +
    usage.cacheReadTokens * (cacheRead ?? input / 10) +
    usage.cacheWriteTokens * (cacheWrite ?? input * 1.25)) /
  1e6;
/** Uses all of `maxTokens: 100`, so that a call costs close to its worst case. */
const longReply = (content) => reply(content, { usage: { output_tokens: 100 } });
const dear = { prices: { [MODEL]: { input: 0.001, output: 100 } } };

test.each([undefined, { input: 7, output: 31, cacheRead: 0.3, cacheWrite: 11 }])(
  'turns, runs and the batch add up to what the model billed, at the price %o',
  async (price) => {
    const { mill, model } = await startFleet({
      script: [toolUse('lookup', {}), echo],
      agent: { tools, system: 'Be thorough. '.repeat(1500) },
      config: price && { prices: { [MODEL]: price } },
    });
    const batch = await mill.submitBatch('agent', prompts(8));
    const results = await resultsOf(batch);
    const status = await batch.status();

    expect(model.stats.live.cacheReadTokens).toBeGreaterThan(0);
    expect(status.usage).toEqual(model.stats.live);
    expect(status.costUsd).toBeCloseTo(bill(model.stats.live, price), 8);
    expect(sum(results, (result) => result.costUsd)).toBeCloseTo(status.costUsd, 8);
    for (const result of results) {
      const replies = (await mill.run(result.runId).details()).entries.filter((entry) => entry.kind === 'reply');
      for (const { usage, costUsd } of [...replies, result]) expect(costUsd).toBeCloseTo(bill(usage, price), 8);
      expect(sum(replies, (turn) => turn.costUsd)).toBeCloseTo(result.costUsd, 8);
    }
  },
);

test('an unknown price gives null, and no budget is taken for it', async () => {
  const { mill, model } = await startFleet({ script: echo, agent: { model: 'claude-next' } });
  const refusal = /price of claude-next is not known/;
  await expect(mill.submitBatch('agent', ['Hi'], { maxCostUsd: 1 })).rejects.toThrow(refusal);
  await expect(mill.submit('agent', 'Hi', { maxCostUsd: 1 })).rejects.toThrow(refusal);
  expect(model.requests).toEqual([]);

  const batch = await mill.submitBatch('agent', ['Hi']);
  expect(await resultsOf(batch)).toMatchObject([{ status: 'succeeded', costUsd: null }]);
  expect((await batch.status()).costUsd).toBeNull();
  await expect(batch.resume({ maxCostUsd: 1 })).rejects.toThrow(refusal);
});

test("a budget is refused when a row's own model, or the agent's new one, has no price", async () => {
  const { mill, config } = await startFleet({ script: echo, worker: false });
  const refusal = /price of claude-next is not known/;
  const rows = ['Hi', { input: 'Hello', params: { model: 'claude-next' } }];
  await expect(mill.submitBatch('agent', rows, { maxCostUsd: 1 })).rejects.toThrow(refusal);

  await mill.submitBatch('agent', ['Hi'], { id: 'b', maxCostUsd: 1 });
  const changed = await addClient(withAgent(config, { model: 'claude-next' }));
  await expect(changed.submitBatch('agent', ['Hi'], { id: 'b', reuse: true })).rejects.toThrow(refusal);
});

test('two workers never pass a budget, and the batch goes on with a higher one', async () => {
  const { mill, model, config } = await startFleet({
    script: [longReply(toolUse('lookup', {})), longReply('Done.')],
    agent: { tools, maxTokens: 100 },
    config: dear,
    model: { latencyMs: 20 },
  });
  await addWorker(config);
  const spent = () => bill(model.stats.live, dear.prices[MODEL]);
  const batch = await mill.submitBatch('agent', prompts(30), { maxCostUsd: 0.255 });

  expect(await batch.wait()).toMatchObject({ state: 'paused', paused: { code: 'budget' }, failed: 0, turns: 25 });
  expect(spent()).toBeLessThanOrEqual(0.255);
  await batch.resume();
  expect(await batch.wait()).toMatchObject({ state: 'paused', turns: 25 });

  await batch.resume({ maxCostUsd: 1 });
  expect(await batch.wait()).toMatchObject({ state: 'finished', succeeded: 30, costUsd: expect.closeTo(spent(), 8) });
  expect(model.stats.requests).toBe(60);
});

test('a named batch has one budget and one concurrency, however often it is submitted', async () => {
  const { mill, model } = await startFleet({ script: [longReply('Done.')], agent: { maxTokens: 100 }, config: dear });
  await resultsOf(await mill.submitBatch('agent', prompts(3), { id: 'nightly', maxCostUsd: 0.055, concurrency: 1 }));

  const batch = await mill.submitBatch('agent', prompts(10), { id: 'nightly' });

  expect(batch.kept).toBe(3);
  expect(await batch.wait()).toMatchObject({ paused: { code: 'budget' }, succeeded: 5, maxCostUsd: 0.055, started: 1 });
  expect(model.stats.requests).toBe(5);
});

test('a run stops at its own budget with max_cost, and its batch goes on', async () => {
  const { mill } = await startFleet({
    script: ({ prompt }) => longReply(prompt === 'Loop' ? toolUse('lookup', {}) : 'Done.'),
    agent: { tools, maxTokens: 100, maxCostUsd: 0.035 },
    config: dear,
  });
  const [looping, other] = await resultsOf(await mill.submitBatch('agent', ['Loop', 'Answer']));
  expect(looping).toMatchObject({ status: 'failed', error: { code: 'max_cost' }, turns: 3 });
  expect(looping.costUsd).toBeLessThanOrEqual(0.035);
  expect(other.status).toBe('succeeded');
});
