import { expect, test } from 'vitest';
import { RetryLater, ToolError } from '../../src/index.js';
import { fault, toolUse } from '../../src/testing/index.js';
import { addClient, addWorker, rawRedis, startFleet, tool, until } from '../support/fleet.js';
import { echo, prompts, resultsOf, withAgent } from './support.js';

/** A model that answers confidently whatever the tool did. */
const lookUp = ({ results: [result] }) => (!result ? toolUse('lookup', {}) : result.isError ? 'Nothing.' : result.text);

async function startFlaky(options = {}) {
  const service = { isDown: false, calls: [] };
  const lookup = tool(
    'lookup',
    (_, { idempotencyKey }) => {
      service.calls.push(idempotencyKey);
      if (service.isDown) throw new Error('ECONNREFUSED');
      return 'Found.';
    },
    options,
  );
  return { service, lookup, ...(await startFleet({ script: lookUp, agent: { tools: [lookup] } })) };
}

test.each([
  { concurrency: 1, idempotent: false },
  { concurrency: 60, idempotent: false },
  { concurrency: 500, idempotent: true },
])('an outage pauses the batch, and leaves no empty answer: %o', async ({ concurrency, idempotent }) => {
  const { service, mill, model } = await startFlaky({ idempotent });
  service.isDown = true;
  const batch = await mill.submitBatch('agent', prompts(100), { concurrency });

  const paused = { code: 'outage', message: expect.stringMatching(/calls to lookup failed.*ECONNREFUSED/) };
  expect(await batch.wait()).toMatchObject({ state: 'paused', paused, succeeded: 0, failed: 0 });
  await batch.resume();
  expect(await batch.wait()).toMatchObject({ state: 'paused', paused });
  service.isDown = false;
  await batch.resume();

  const results = await resultsOf(batch);
  expect(results.map(({ status, text }) => `${status} ${text}`)).toEqual(Array(100).fill('succeeded Found.'));
  expect(new Set(service.calls).size).toBe(service.calls.length);
  const turns = results.reduce((sum, result) => sum + result.turns, 0);
  expect(await batch.status()).toMatchObject({ state: 'finished', succeeded: 100, turns });
  expect(model.stats.requests).toBe(turns);
});

test('rows that an outage touched start again when the agent has changed', async () => {
  const { service, lookup, mill, worker, config, model } = await startFlaky();
  service.isDown = true;
  await (await mill.submitBatch('agent', prompts(30), { id: 'b', concurrency: 1 })).wait();
  await worker.close();
  service.isDown = false;
  const before = model.requests.length;

  const changed = withAgent(config, { system: 'New.', tools: [lookup] });
  const batch = await (await addClient(changed)).submitBatch('agent', prompts(30), { id: 'b', reuse: true });
  await addWorker(changed);

  expect((await resultsOf(batch)).map(({ text, turns }) => [text, turns])).toEqual(Array(30).fill(['Found.', 2]));
  expect(new Set(model.requests.slice(before).map(({ body }) => body.system[0].text))).toEqual(new Set(['New.']));
});

test.each([
  ['a ToolError is an answer', () => new ToolError('No such customer.'), 60],
  ['a tool that fails half of the time is not down', (call) => call % 2 && new Error('Flaky.'), 30],
])('%s', async (_, errorFor, toolErrors) => {
  let calls = 0;
  const lookup = tool('lookup', () => {
    const error = errorFor(++calls);
    if (error) throw error;
    return 'Found.';
  });
  const { mill } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  const batch = await mill.submitBatch('agent', prompts(60));
  expect(await batch.wait()).toMatchObject({ state: 'finished', succeeded: 60, turns: 120, toolErrors });
});

test('a row that may have to be asked again keeps its transcript when memory is short', async () => {
  const { service, mill, config } = await startFlaky();
  const [sound] = await resultsOf(await mill.submitBatch('agent', ['Sound']));
  service.isDown = true;
  await resultsOf(await mill.submitBatch('agent', ['Touched']));

  const redis = rawRedis();
  const [sheddable] = await redis.keys(`*${config.namespace}*sheddable`);
  expect(await redis.zrange(sheddable, 0, -1)).toEqual([sound.runId]);
});

test('an outage of the model pauses the batch, and its rows run again', async () => {
  let isDown = false;
  const script = (request) => (isDown ? fault.overloaded() : echo(request));
  const { mill, ask } = await startFleet({ script, config: { anthropic: { maxRetries: 0 } } });
  // Until it has seen a reply the governor goes slowly.
  await ask();
  isDown = true;
  const batch = await mill.submitBatch('agent', prompts(50), { concurrency: 5 });
  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' }, failed: 0 });
  isDown = false;
  await until(async () => expect((await mill.runs.list({ status: 'running' })).length).toBe(0));
  await batch.resume();
  expect(await batch.wait()).toMatchObject({ state: 'finished', succeeded: 50 });
});

test('RetryLater pauses the queue for every worker, and spends no attempt', async () => {
  const starts = [];
  const afterMs = 1500;
  const lookup = tool('lookup', () => {
    if (starts.push(Date.now()) === 1) throw new RetryLater({ afterMs, reason: 'Maintenance.' });
    return 'Found.';
  });
  const { mill, config } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  await addWorker(config);
  const first = await mill.submit('agent', 'First');
  await until(async () => expect((await first.status()).waiting?.code === 'tool_paused' || starts[1]).toBeTruthy());

  const batch = await mill.submitBatch('agent', prompts(40));

  expect(await batch.wait()).toMatchObject({ state: 'finished', succeeded: 40, toolErrors: 0 });
  expect(await first.result()).toMatchObject({ text: 'Found.', toolErrors: 0 });
  expect(starts).toHaveLength(42);
  expect(starts[1] - starts[0]).toBeGreaterThanOrEqual(afterMs - 1);
});
