import { expect, test } from 'vitest';
import { defineAgent, RetryLater, ToolError } from '../../src/index.js';
import { fault, toolUse } from '../../src/testing/index.js';
import { addClient, addWorker, hang, MODEL, rawRedis, startFleet, tool, until } from '../support/fleet.js';
import { echo, gate, prompts, resultsOf, withAgent } from './support.js';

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

const textsOf = async (batch) => (await resultsOf(batch)).map(({ status, text }) => `${status} ${text}`);
const allFound = (count) => Array(count).fill('succeeded Found.');

test('calls that began in an outage and fail after the resume are part of it, and do not pause it again', async () => {
  const [stuck, late] = [gate(), gate()];
  let calls = 0;
  const lookup = tool('lookup', async () => {
    const call = ++calls;
    if (call === 70) stuck.open();
    if (call > 70) return 'Found.';
    await (call <= 40 ? late : stuck).opened;
    throw new Error('ETIMEDOUT');
  });
  const { mill } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  const batch = await mill.submitBatch('agent', prompts(70));
  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' } });

  await batch.resume();
  await until(async () => expect((await batch.status()).succeeded).toBe(30));
  late.open();

  expect(await textsOf(batch)).toEqual(allFound(70));
});

test('the first failures of an outage count, though older calls succeeded after them', async () => {
  const [old, rest] = [gate(), gate()];
  let calls = 0;
  const lookup = tool('lookup', async () => {
    const call = ++calls;
    if (call <= 40) await old.opened;
    else if (call <= 75) {
      if (call > 45) await rest.opened;
      throw new Error('ECONNREFUSED');
    }
    return 'Found.';
  });
  const { mill } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  const batch = await mill.submitBatch('agent', prompts(75));
  await until(async () => expect([calls, (await batch.status()).succeeded]).toEqual([75, 5]));
  old.open();
  await until(async () => expect((await batch.status()).succeeded).toBe(45));
  rest.open();

  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' }, succeeded: 40 });
  await batch.resume();
  expect(await textsOf(batch)).toEqual(allFound(75));
});

test('an outage reaches back past calls that still hang', async () => {
  const resumed = gate();
  let [calls, isDown] = [0, true];
  const lookup = tool('lookup', async () => {
    const call = ++calls;
    if (call <= 5 || !isDown) return 'Found.';
    if (call > 15 && call <= 20) await resumed.opened;
    throw new Error('ECONNREFUSED');
  });
  const { mill } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  const batch = await mill.submitBatch('agent', prompts(60), { concurrency: 6 });
  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' } });
  isDown = false;
  await batch.resume();
  resumed.open();
  expect(await textsOf(batch)).toEqual(allFound(60));
});

test('a sub-agent that runs out of turns has answered', async () => {
  const helper = defineAgent({
    name: 'helper',
    description: 'Loops.',
    model: MODEL,
    tools: [tool('again', () => '')],
    maxTurns: 1,
  });
  const script = ({ prompt, results }) =>
    prompt === 'Look' ? toolUse('again', {}) : results.length > 0 ? 'Found.' : toolUse('helper', { task: 'Look' });
  const { mill } = await startFleet({ script, agent: { tools: [helper] } });
  expect(await textsOf(await mill.submitBatch('agent', prompts(30)))).toEqual(allFound(30));
});

test('a failure from before the tool last worked is no part of a later outage', async () => {
  let calls = 0;
  const lookup = tool('lookup', () => {
    if (++calls === 1 || (calls > 40 && calls <= 67)) throw new Error('ECONNREFUSED');
    return 'Found.';
  });
  const { mill } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  const batch = await mill.submitBatch('agent', prompts(70), { concurrency: 1 });
  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' } });
  await batch.resume();
  expect(await textsOf(batch)).toEqual(['succeeded Nothing.', ...allFound(69)]);
});

test('an outage is not forgotten when the batch is submitted again before it is detected', async () => {
  const { service, mill } = await startFlaky();
  service.isDown = true;
  await (await mill.submitBatch('agent', prompts(20), { id: 'b' })).wait();

  const batch = await mill.submitBatch('agent', prompts(30), { id: 'b' });

  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' }, succeeded: 0 });
  service.isDown = false;
  await batch.resume();
  expect(await textsOf(batch)).toEqual(allFound(30));
});

test('a batch that is resumed too early pauses again, however few calls it has left', async () => {
  let isDown = true;
  const lookup = tool('lookup', () => (isDown ? Promise.reject(new Error('ECONNREFUSED')) : 'Found.'));
  const script = (request) =>
    request.turn === 1 ? Array.from({ length: 15 }, () => toolUse('lookup', {})) : lookUp(request);
  const { mill } = await startFleet({ script, agent: { tools: [lookup] } });
  const batch = await mill.submitBatch('agent', prompts(2));
  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' } });

  await batch.resume();

  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' }, succeeded: 0 });
  isDown = false;
  await batch.resume();
  expect(await textsOf(batch)).toEqual(allFound(2));
});

test('a row that fails for its own reasons, first after a resume, does not pause the batch again', async () => {
  let calls = 0;
  const lookup = tool('lookup', (_, { context }) => {
    if (++calls <= 27 || context.isBad) throw new Error('Failed.');
    return 'Found.';
  });
  const { mill } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  const rows = prompts(30).map((input, index) => ({ input, context: { isBad: index === 27 } }));
  const batch = await mill.submitBatch('agent', rows, { concurrency: 1 });
  await batch.wait();
  await batch.resume();
  expect(await textsOf(batch)).toEqual(allFound(30).with(27, 'succeeded Nothing.'));
});

test('a row that fails for its own reasons while slower calls are under way does not pause the batch again', async () => {
  const slow = gate();
  const service = { isDown: true, badCalls: 0 };
  const lookup = tool('lookup', (_, { context }) => {
    if (service.isDown || (context.isBad && ++service.badCalls)) throw new Error('Failed.');
    return slow.opened.then(() => 'Found.');
  });
  const { mill } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  const rows = prompts(27).map((input, index) => ({ input, context: { isBad: index === 7 } }));
  const batch = await mill.submitBatch('agent', rows);
  await batch.wait();
  service.isDown = false;
  await batch.resume();
  await until(async () => expect([service.badCalls, (await batch.status()).started]).toEqual([1, 26]));
  slow.open();

  expect(await textsOf(batch)).toEqual(allFound(27).with(7, 'succeeded Nothing.'));
  expect(service.badCalls).toBe(2);
});

test.each(['first', 'last'])('failures among sound calls are no outage, though they all end %s', async (order) => {
  const [started, rest] = [gate(), gate()];
  let calls = 0;
  const lookup = tool('lookup', async () => {
    const fails = ++calls % 3 === 0;
    if (calls === 90) started.open();
    await (fails === (order === 'first') ? started : rest).opened;
    if (fails) throw new Error('502');
    return 'Found.';
  });
  const { mill } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  const batch = await mill.submitBatch('agent', prompts(90));
  await until(async () => expect(await batch.status()).toMatchObject({ succeeded: order === 'first' ? 30 : 60 }));
  rest.open();
  expect(await batch.wait()).toMatchObject({ state: 'finished', succeeded: 90, toolErrors: 30 });
});

test.each([
  ['are part of an outage', 27, { paused: { code: 'outage' } }, 'succeeded Found.'],
  ['are no outage by themselves', 0, { state: 'finished' }, 'succeeded Nothing.'],
])('calls that hang until their worker stops %s', async (_, failures, status, text) => {
  let calls = 0;
  const lookup = tool('lookup', (input, context) => {
    if (++calls <= 30) return hang(input, context);
    return calls <= 30 + failures ? Promise.reject(new Error('502')) : 'Found.';
  });
  const { mill, config } = await startFleet({
    script: lookUp,
    agent: { tools: [lookup] },
    worker: { coordinator: true },
  });
  const worker = await addWorker(config, { tools: ['lookup'] });
  const batch = await mill.submitBatch('agent', prompts(30 + failures));
  await until(() => expect(calls).toBe(30 + failures));
  if (failures) await batch.wait();
  await worker.close({ graceMs: 0 });
  expect(await batch.wait()).toMatchObject(status);

  await addWorker(config);
  await batch.resume();
  expect(await textsOf(batch)).toEqual(Array(30 + failures).fill(text));
});

test('a sub-agent that nearly always fails is an outage', async () => {
  let isDown = true;
  const helper = defineAgent({ name: 'helper', description: 'Looks up.', model: MODEL });
  const script = ({ prompt, results: [result] }) => {
    if (prompt === 'Look') return isDown ? fault.error(404) : 'Found.';
    return !result ? toolUse('helper', { task: 'Look' }) : result.isError ? 'Nothing.' : result.text;
  };
  const { mill } = await startFleet({ script, agent: { tools: [helper] } });
  const batch = await mill.submitBatch('agent', prompts(30));
  expect((await batch.wait()).paused?.message).toContain('calls to helper failed');
  isDown = false;
  await batch.resume();
  expect(await textsOf(batch)).toEqual(allFound(30));
});

test('a row is told of every tool that failed for it, once', async () => {
  let isDown = true;
  const tools = ['orders', 'users'].map((name) =>
    tool(name, () => (isDown ? Promise.reject(new Error('Down.')) : 'Found.')),
  );
  const script = ({ results }) =>
    results.length === 0 ? [toolUse('orders', {}), toolUse('users', {})] : results.map(({ text }) => text).join(' ');
  const { mill, model } = await startFleet({ script, agent: { tools } });
  const batch = await mill.submitBatch('agent', prompts(28), { concurrency: 1 });
  await batch.wait();
  isDown = false;
  await batch.resume();

  expect(await textsOf(batch)).toEqual(Array(28).fill('succeeded Found. Found.'));
  const ofFirstRow = model.requests.findLast(({ body }) => JSON.stringify(body.messages[0]).includes('Question 1"'));
  expect(JSON.stringify(ofFirstRow.body.messages).match(/Calls to [^.]*outage/g)).toEqual([
    'Calls to orders, users failed, or gave wrong answers, during an outage',
  ]);
});

test.each(['lookup', 'the model claude-haiku-4-5'])(
  'when %s is down for a sub-agent, its row is told to ask it again',
  async (what) => {
    let isDown = false;
    const lookup = tool('lookup', () => (isDown ? Promise.reject(new Error('Down.')) : 'Found.'));
    const helper = defineAgent({
      name: 'helper',
      description: 'Looks up.',
      model: 'claude-haiku-4-5',
      tools: [lookup],
    });
    const script = (request) => {
      const [result] = request.results;
      if (request.prompt === 'Look') return isDown && what !== 'lookup' ? fault.overloaded() : lookUp(request);
      return result ? result.text : toolUse('helper', { task: 'Look' });
    };
    const config = { anthropic: { maxRetries: 0 } };
    const { mill, model, ask } = await startFleet({ script, agent: { tools: [helper] }, config });
    // Until it has seen a reply the governor goes slowly.
    await ask();
    isDown = true;
    const batch = await mill.submitBatch('agent', prompts(30), { concurrency: 1 });
    expect((await batch.wait()).paused?.message).toContain(`calls to ${what} failed`);
    isDown = false;
    await batch.resume();

    expect(await textsOf(batch)).toEqual(allFound(30));
    expect(JSON.stringify(model.requests.at(-1).body.messages)).toContain('Calls to helper failed');
  },
);

test('calls that were put off for a day are an outage', async () => {
  let isDown = true;
  const lookup = tool('lookup', async (_, { runId }) => {
    if (!isDown) return 'Found.';
    const key = `${prefix}c:${runId}`;
    await redis.hset(key, '0', JSON.stringify({ ...JSON.parse(await redis.hget(key, '0')), postponedAt: 1 }));
    throw new RetryLater({ afterMs: 10 });
  });
  const { mill, config } = await startFleet({ script: lookUp, agent: { tools: [lookup] } });
  const redis = rawRedis();
  const prefix = (await redis.keys(`*${config.namespace}*workers`))[0].replace(/workers$/, '');
  const batch = await mill.submitBatch('agent', prompts(30), { concurrency: 1 });
  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' }, succeeded: 0 });
  isDown = false;
  await batch.resume();
  expect(await textsOf(batch)).toEqual(allFound(30));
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

test.each([0, 1])('an outage of the model pauses the batch, and its rows run again: %i retries', async (maxRetries) => {
  let isDown = false;
  const script = (request) => (isDown ? fault.overloaded() : echo(request));
  const { mill, ask } = await startFleet({ script, config: { anthropic: { maxRetries } } });
  // Until it has seen a reply the governor goes slowly.
  await ask();
  isDown = true;
  const batch = await mill.submitBatch('agent', prompts(50), { concurrency: 10 });
  expect(await batch.wait()).toMatchObject({ paused: { code: 'outage' }, failed: 0 });
  isDown = false;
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
