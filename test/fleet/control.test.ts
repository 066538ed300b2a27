import { expect, test } from 'vitest';
import { fault, toolUse } from '../../src/testing/index.js';
import { addWorker, hang, resultsIn, startFleet, tool, until } from '../support/fleet.js';
import { callThenEcho, gate, ownRedis, queueOf } from '../support/probes.js';

/** A model that never finishes a reply, and the signal of each request to it. */
function endlessStream() {
  const signals = [];
  const spy = (url, init) => signals.push(init.signal) && fetch(url, init);
  return { signals, script: () => fault.pings(), anthropic: { fetch: spy } };
}

test('cancel reaches every running tool and answers every call, and retry goes on from there', async () => {
  const { calls, run: held } = gate();
  const tools = [tool('a', held), tool('own', held, { runIn: 'coordinator' }), tool('gpu', hang, { dedicated: true })];
  const { mill, model } = await startFleet({ script: callThenEcho(), agent: { tools } });
  const run = await mill.submit('agent', 'a own gpu');
  await until(() => expect(calls).toHaveLength(2));
  expect(await run.cancel()).toBe(true);
  await until(() => expect(calls.map(({ signal }) => signal.aborted)).toEqual([true, true]));
  expect(await run.result()).toMatchObject({ status: 'canceled', error: { code: 'canceled' } });
  expect(await run.cancel()).toBe(false);

  await run.retry();
  expect(await run.result()).toMatchObject({ status: 'succeeded', turns: 2 });
  expect(resultsIn(model.requests[1]).map(({ content }) => content)).toEqual([
    expect.stringMatching(/canceled.*may have/),
    expect.stringMatching(/canceled.*may have/),
    expect.stringMatching(/canceled.*not started/),
  ]);
  expect(calls).toHaveLength(2);
  await expect(run.retry()).rejects.toMatchObject({ code: 'conflict' });
});

test("canceling a batch hangs up on its rows' streams, and ends the rows that had not started", async () => {
  const { signals, script, anthropic } = endlessStream();
  const { mill } = await startFleet({ script, config: { anthropic } });
  const batch = await mill.submitBatch('agent', ['a', 'b', 'c', 'd'], { concurrency: 2 });
  await until(() => expect(signals).toHaveLength(2));
  await batch.cancel();
  await until(() => expect(signals.map(({ aborted }) => aborted)).toEqual([true, true]));
  expect(await batch.wait()).toMatchObject({ state: 'finished', canceled: 4 });
});

test('a cancel whose notice was lost still reaches the stream and the tool', async () => {
  const { server, link } = await ownRedis();
  const { signals, anthropic } = endlessStream();
  const { calls, run: held } = gate();
  const script = ({ prompt }) => (prompt === 'stream' ? fault.pings() : toolUse('a'));
  const fleet = {
    script,
    agent: { tools: [tool('a', held)] },
    config: { redis: server.url, anthropic },
    worker: false,
  };
  const { config, mill } = await startFleet(fleet);
  await addWorker({ ...config, redis: link.url });
  const calling = await mill.submit('agent', 'call');
  await until(() => expect(calls).toHaveLength(1));
  const streaming = await mill.submit('agent', 'stream');
  await until(() => expect(signals).toHaveLength(2));

  link.muteSubscribers();
  await Promise.all([calling.cancel(), streaming.cancel()]);
  link.cut();
  await until(() => expect([calls[0].signal.aborted, signals[1].aborted]).toEqual([true, true]));
});

test('a call that is canceled while its claim is on the way to the worker does not start', async () => {
  const { server, link, admin } = await ownRedis();
  const { calls, run: held } = gate();
  const agent = { tools: [tool('a', held)] };
  const fleet = { script: callThenEcho(), agent, config: { redis: server.url }, worker: { coordinator: true } };
  const { config, mill } = await startFleet(fleet);
  await addWorker({ ...config, redis: link.url }, { tools: true });
  const release = link.holdRepliesFrom('"tries":');
  const run = await mill.submit('agent', 'a');
  const queue = queueOf(config, 'tool-a');
  await until(async () => expect(await queue.getActiveCount()).toBe(1));
  await run.cancel();
  await admin.ping();
  release();
  await until(async () => expect(calls.length > 0 || (await queue.getActiveCount()) === 0).toBe(true));
  expect(calls).toEqual([]);
});

test('retry asks again only for the turn that failed', async () => {
  let starts = 0;
  const script = [toolUse('a'), ({ attempt }) => (attempt === 1 ? fault.error(400) : 'Done')];
  const { mill, model } = await startFleet({ script, agent: { tools: [tool('a', () => ++starts)] } });
  const run = await mill.submit('agent', 'Go.');
  expect((await run.result()).error.code).toBe('model_error');
  await run.retry();
  expect(await run.result()).toMatchObject({ status: 'succeeded', text: 'Done', turns: 2 });
  expect([starts, model.requests.length]).toEqual([1, 3]);
});

test('a run that repeats one failing call is stopped early', async () => {
  const tools = [tool('a', () => Promise.reject(new Error('No.')))];
  const { ask } = await startFleet({ script: () => toolUse('a'), agent: { tools } });
  expect(await ask()).toMatchObject({ status: 'failed', error: { code: 'repeated_failure' }, turns: 5 });
});
