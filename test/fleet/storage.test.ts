import { expect, test } from 'vitest';
import { LIMITS } from '../../src/core/limits.js';
import { connect, startWorker } from '../../src/index.js';
import { toolUse } from '../../src/testing/index.js';
import { addClient, addWorker, MODEL, rawRedis, startFleet, tool, until } from '../support/fleet.js';
import { callThenEcho, dump } from '../support/probes.js';

const AT_ONCE = 1e-9;
const expectGone = (run) => until(() => expect(run.status()).rejects.toMatchObject({ code: 'not_found' }));

test('an expired run leaves no key, index entry or job behind', async () => {
  const tools = [tool('big', () => 'secret'.repeat(50_000)), tool('bad', () => Promise.reject(new Error('secret')))];
  const script = ({ prompt, turn }) =>
    turn === 0 || prompt === 'secret loop' ? [toolUse('big'), toolUse('bad')] : 'secret';
  const { config, mill } = await startFleet({
    script,
    agent: { tools, maxTurns: 2 },
    config: { retentionDays: AT_ONCE },
  });
  const options = (id) => ({ id, context: 'secret', system: 'secret' });
  const runs = [
    await mill.submit('agent', 'secret', options('secret-1')),
    await mill.submit('agent', 'secret loop', options('secret-2')),
  ];
  await Promise.all(runs.map(expectGone));
  const left = await dump(rawRedis(), config.namespace);
  expect(JSON.stringify(left)).not.toContain('secret');
  expect(
    Object.keys(left).filter((key) => /^(\w:(?!.*:(meta|events|id|marker|stalled|stalled-check)$)|snapshot)/.test(key)),
  ).toEqual([]);
});

test("an agent's own retention holds, also for a run that a client with no config cancels", async () => {
  const { config, mill } = await startFleet({ script: ['Done'], worker: false });
  const agents = [...config.agents, { name: 'brief', model: MODEL, retentionDays: AT_ONCE }];
  const worker = await addWorker({ ...config, agents });
  const bare = await addClient({ redis: config.redis, namespace: config.namespace });
  const kept = await mill.submit('agent', 'Go.');
  await kept.result();
  await expectGone(await bare.submit('brief', 'Go.'));

  await worker.close();
  const canceled = await bare.submit('brief', 'Go.');
  await canceled.cancel();
  await addWorker(config);
  await expectGone(canceled);
  expect((await kept.status()).status).toBe('succeeded');
});

test("a batch's results stay until they are delivered, and then go with all of the batch", async () => {
  const { config, mill } = await startFleet({ script: ['Done'], config: { retentionDays: AT_ONCE } });
  const batch = await mill.submitBatch('agent', ['secret a', 'secret b'], { id: 'secret' });
  await batch.wait();
  await expectGone(await mill.submit('agent', 'Later.'));
  const texts = [];
  for await (const { text } of batch.results()) texts.push(text);
  expect(texts).toEqual(['Done', 'Done']);
  await expectGone(batch);
  await until(async () => expect(JSON.stringify(await dump(rawRedis(), config.namespace))).not.toContain('secret'));
});

test('data in a newer format is refused', async () => {
  const { config } = await startFleet({ script: [], worker: false });
  await rawRedis().incr(`turnmill:{${config.namespace}}:format`);
  for (const start of [connect, startWorker]) await expect(start(config)).rejects.toThrow(/format 2.*Upgrade Turnmill/);
});

test('Redis grows linearly with a transcript', async () => {
  const script = ({ prompt, turn }) => (turn < Number(prompt) ? toolUse('a') : 'Done');
  const agent = { tools: [tool('a', () => 'x'.repeat(5000))], maxTurns: 50 };
  const { config, ask } = await startFleet({ script, agent });
  await ask('40');
  const stored = JSON.stringify(await dump(rawRedis(), config.namespace)).length;
  expect(stored / (40 * 5000)).toBeGreaterThan(1);
  expect(stored / (40 * 5000)).toBeLessThan(1.5);
});

test('a turn of as many calls as the limit runs, and one more is refused before any starts', async () => {
  let starts = 0;
  const script = [({ prompt }) => Array.from({ length: Number(prompt) }, () => toolUse('a')), 'Done'];
  const { ask } = await startFleet({ script, agent: { tools: [tool('a', () => ++starts)] } });
  expect((await ask(String(LIMITS.callsPerTurn + 1))).error.message).toMatch(/the limit is 1000/);
  expect(await ask(String(LIMITS.callsPerTurn))).toMatchObject({ status: 'succeeded', toolErrors: 0 });
  expect(starts).toBe(LIMITS.callsPerTurn);
});

test('input past a limit is refused and not stored, and a result past it is cut', async () => {
  const agent = { tools: [tool('a', () => 'x'.repeat(LIMITS.storedResultChars + 1000))] };
  const { mill, model } = await startFleet({ script: callThenEcho(), agent });
  const nested = Array(LIMITS.nesting + 5)
    .fill(0)
    .reduce((inner) => [inner], []);
  await expect(mill.submit('agent', 'x'.repeat(LIMITS.inputBytes))).rejects.toThrow(/the limit is 30000000/);
  await expect(mill.submit('agent', 'a', { context: 'x'.repeat(LIMITS.contextBytes) })).rejects.toThrow(/the limit is/);
  await expect(mill.submit('agent', 'a', { context: nested })).rejects.toThrow(/nested over 200/);
  expect(await mill.runs.list()).toEqual([]);

  const run = await mill.submit('agent', 'a');
  await run.result();
  const { length } = await run.wholeResult(model.requests[0].reply.content[0].id);
  expect(length).toBeLessThanOrEqual(LIMITS.storedResultChars);
  expect(length).toBeGreaterThan(LIMITS.storedResultChars * 0.9);
});
