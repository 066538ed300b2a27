import { expect, test, vi } from 'vitest';
import { LIMITS } from '../../src/core/limits.js';
import { defineAgent } from '../../src/index.js';
import { reply, toolUse } from '../../src/testing/index.js';
import { hang, MODEL, startFleet, tool, until } from '../support/fleet.js';
import { echo, passMonth, waitingCalls } from './support.js';

const helper = (tools, options = {}) =>
  defineAgent({ name: 'helper', description: 'Helps.', model: MODEL, tools, ...options });

/** Each agent calls its only tool, as often at once as the first is told to, and repeats the answers. */
const delegating =
  (width = 1) =>
  (request) => {
    if (request.turn > 0) return echo(request);
    const [{ name }] = request.body.tools;
    return Array.from({ length: name === 'helper' ? width : 1 }, () => toolUse(name, { task: 'Help.' }));
  };

const rows = ['a', 'b'].map((id) => ({ id, input: id }));

async function resultsOf(batch) {
  const results = [];
  for await (const result of batch.results()) results.push(result);
  return results;
}

test('with one slot, context flows down, and usage and cost roll up', async () => {
  const tools = [helper([tool('who', (_, { context }) => context.user)])];
  const { mill, model, ask } = await startFleet({ script: delegating(3), agent: { tools }, worker: { slots: 1 } });
  const result = await ask('Go.', { context: { user: 'ada' } });
  expect(result).toMatchObject({ text: 'ada | ada | ada', turns: 2, usage: model.stats.live });
  const { children, costUsd, entries } = await mill.run(result.runId).details();
  const below = await Promise.all(children.map((id) => mill.run(id).result()));
  const paid = [...below, ...entries.filter(({ kind }) => kind === 'reply')].map((part) => part.costUsd);
  expect(paid).toHaveLength(5);
  expect(result.costUsd).toBeCloseTo(
    paid.reduce((sum, usd) => sum + usd),
    6,
  );
  expect(costUsd).toBe(result.costUsd);
});

test.each([false, true])(
  'a batch counts its sub-agents in its usage and not in its rows (economy: %s)',
  async (economy) => {
    const tools = [helper([tool('look', () => 'Seen')])];
    const { mill, model } = await startFleet({ script: delegating(), agent: { tools } });
    const batch = await mill.submitBatch('agent', rows, { economy });
    const usage = () => model.stats[economy ? 'batch' : 'live'];
    expect(await batch.wait()).toMatchObject({ succeeded: 2, total: 2, usage: usage() });
    expect((await resultsOf(batch)).map(({ id, text }) => id + text)).toEqual(['aSeen', 'bSeen']);
    expect(model.stats[economy ? 'live' : 'batch'].outputTokens).toBe(0);
  },
);

test.each(['run', 'batch'])('sub-agents that would never stop stay within the budget of their %s', async (owner) => {
  const tools = [helper([tool('look', () => 'Seen')], { maxTokens: 1000 })];
  const script = (request) =>
    request.prompt === 'Help.'
      ? reply(toolUse('look', {}), { usage: { output_tokens: 1000 } })
      : delegating(3)(request);
  const { mill, ask } = await startFleet({ script, agent: { tools, maxTokens: 1000 } });
  const budget = { maxCostUsd: 0.15 };
  const { costUsd } = await (owner === 'run'
    ? ask('Go.', budget)
    : (await mill.submitBatch('agent', rows, budget)).wait());
  expect(costUsd).toBeGreaterThan(0.07);
  expect(costUsd).toBeLessThanOrEqual(0.15);
});

test.each(['cancel', 'timeout', 'batch cancel'])('a %s reaches the tool of a sub-agent', async (how) => {
  const work = vi.fn(hang);
  const agent = { tools: [helper([tool('work', work)])], timeoutMs: 3_600_000 };
  const { mill, config } = await startFleet({ script: delegating(), agent });
  const top = await (how === 'batch cancel' ? mill.submitBatch('agent', rows.slice(1)) : mill.submit('agent', 'Go.'));
  await until(() => expect(work).toHaveBeenCalled());
  await (how === 'timeout' ? passMonth(config, top.id) : top.cancel());
  const [[, { signal, runId }]] = work.mock.calls;
  expect((await mill.run(runId).result()).status).toBe('canceled');
  await until(() => expect(signal.aborted).toBe(true));
});

test('depth is limited', async () => {
  let inner = tool('look', () => 'Seen');
  for (let depth = LIMITS.subAgentDepth + 1; depth > 0; depth--) inner = helper([inner], { name: `level${depth}` });
  const { ask } = await startFleet({ script: delegating(), agent: { tools: [inner] } });
  expect((await ask()).text).toMatch(`error: Sub-agents may be nested only ${LIMITS.subAgentDepth} deep`);
});

test("a sub-agent's approval stops its parent's clock, frees its place, and is decided through it", async () => {
  const tools = [helper([tool('pay', () => 'Paid', { needsApproval: true })])];
  const { mill, config } = await startFleet({ script: delegating(), agent: { tools, timeoutMs: 3_600_000 } });
  const batch = await mill.submitBatch('agent', rows, { concurrency: 1 });
  const waiting = await waitingCalls(mill, 2, { batch: batch.id });
  for (const { runId } of waiting) {
    const parent = mill.run((await mill.run(runId).status()).parentId);
    await passMonth(config, parent.id);
    expect((await parent.status()).waiting.code).toBe('approval');
    await parent.approve();
  }
  expect(await batch.wait()).toMatchObject({ succeeded: 2 });
});
