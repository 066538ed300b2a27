import { setTimeout as sleep } from 'node:timers/promises';
import pino from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { defer } from '../../src/index.js';
import { CallStore } from '../../src/store/calls.js';
import { toolUse } from '../../src/testing/index.js';
import { prompts, resultsOf, withAgent } from '../batches/support.js';
import { addClient, addWorker, rawRedis, startFleet, tool, until } from '../support/fleet.js';
import { callThenEcho, dump, gate, times } from '../support/probes.js';
import { createProject } from '../support/project.js';
import { infoOf, startAlone } from './support.js';

const LARGE_ROWS = prompts(3000).map((prompt) => prompt.padEnd(10_000, '.'));
const SMALL_REDIS = { script: ['Done.'], worker: false, args: ['--maxmemory', '20mb'] };

test('a batch that is refused for want of room leaves nothing behind', async () => {
  const { mill, admin } = await startAlone(SMALL_REDIS);
  await expect(mill.submitBatch('agent', LARGE_ROWS)).rejects.toMatchObject({ code: 'redis_full' });

  expect([await mill.batches.list(), await mill.runs.list({ limit: 1 })].flat()).toHaveLength(0);
  await until(async () => expect(await infoOf(admin, 'used_memory')).toBeLessThan(8_000_000));
});

test('`batches delete` frees a Redis that is full', async () => {
  const { mill, admin, config, server } = await startAlone(SMALL_REDIS);
  await mill.submitBatch('agent', LARGE_ROWS.slice(0, 800), { id: 'unwanted' });
  await admin.config('SET', 'maxmemory', 1);
  const project = createProject({ redis: server.url, env: { TURNMILL_NAMESPACE: config.namespace } });

  expect(await project.run(['batches', 'delete', 'unwanted'])).toMatchObject({ status: 0 });
  expect(JSON.stringify(await dump(admin, config.namespace)).match(/.{0,80}(unwanted|Question)/)?.[0]).toBeUndefined();
});

test('a record that cannot be read stops no other run, and is reported', async () => {
  const lines = [];
  const logger = pino({ level: 'warn' }, { write: (line) => lines.push(line) });
  const tools = [tool('sign', () => defer({ timeoutMs: 50 }))];
  const { mill, config } = await startFleet({ script: callThenEcho(), agent: { tools }, worker: false });
  await mill.submit('agent', 'sign', { id: 'damaged' });
  const redis = rawRedis();
  for (const key of await redis.keys(`turnmill:{${config.namespace}}:*:damaged`)) {
    if ((await redis.type(key)) === 'hash') await redis.hset(key, 'control', '{"id":');
  }
  await addWorker({ ...config, logger });

  await until(() => expect(lines.join()).toContain('damaged'));
  const run = await mill.submit('agent', 'sign');
  expect((await run.result()).text).toMatch(/timed out/);
  expect((await mill.runs.list()).map(({ runId }) => runId)).toContain(run.id);
});

test('an outcome that has gone missing fails no other operation of its script', async () => {
  const { run, open } = gate();
  const tools = [tool('quick', () => 'Done.'), tool('held', run, { runIn: 'coordinator' })];
  const script = [[toolUse('quick'), toolUse('held')], 'Done.'];
  const { mill, config } = await startFleet({ script, agent: { tools } });
  const [damaged, sound] = await Promise.all(['damaged', 'sound'].map((id) => mill.submit('agent', 'Go.', { id })));
  const [redis, callsOf] = [rawRedis(), ({ id }) => `turnmill:{${config.namespace}}:calls:${id}`];
  await until(async () => expect(await redis.hexists(callsOf(sound), 'outcome:0')).toBe(1));
  await until(async () => expect(await redis.hdel(callsOf(damaged), 'outcome:0')).toBe(1));
  const ending = vi.spyOn(CallStore.prototype, 'endAttempt');
  onTestFinished(() => ending.mockRestore());
  open();

  expect(await sound.result()).toMatchObject({ status: 'succeeded' });
  const index = ending.mock.calls.findIndex(([{ id }]) => id === sound.id);
  await expect(ending.mock.results[index].value).resolves.toBeDefined();
});

test('an error in a script is not taken for an outage, and names its file and line', async () => {
  const { mill, admin } = await startAlone({ script: [], worker: false });
  const batch = await mill.submitBatch('agent', ['Go.']);
  await admin.acl('SETUSER', 'default', '-time');

  const error = await batch.status().catch((thrown) => thrown);
  expect(error.code).not.toBe('redis_unavailable');
  await expect(batch.wait()).rejects.toThrow(/\w\.lua:\d+/);
});

test('no change to a batch or a tool is acknowledged before a replica has it', async () => {
  const { mill, config } = await startAlone({ script: [], agent: { tools: [tool('look', () => 'Seen.')] } });
  await mill.submitBatch('agent', ['Go.'], { id: 'batch' });
  const changes = {
    pause: (careful) => careful.batch('batch').pause(),
    budget: (careful) => careful.batch('batch').resume({ maxCostUsd: 1 }),
    cancel: (careful) => careful.batch('batch').cancel(),
    tool: (careful) => careful.fleet.pauseTool('look'),
  };
  const attempts = Object.entries(changes).map(async ([name, change]) => {
    const careful = await addClient({ ...config, waitForReplicas: 1 });
    expect.soft(await change(careful).then(() => 'acknowledged', String), name).toMatch(/replica/);
  });
  await Promise.all(attempts);
});

test('a concurrency that a deploy removes is not put back by an old worker', async () => {
  const { calls, run, open } = gate();
  const agent = { tools: [tool('look', run, { concurrency: 1 })] };
  const { config, worker, ask } = await startFleet({ script: callThenEcho(), agent, config: { recoveryMs: 1000 } });
  await addWorker(withAgent(config, { tools: [tool('look', run)] }));
  // The old worker announces itself several times in this while.
  await sleep(1000);
  await worker.close();

  const asking = times(3, () => ask('look'));
  await until(() => expect(calls.length).toBe(3)).finally(open);
  await asking;
});

test('the rows of an earlier `fresh` round expire, although the batch stays', async () => {
  const { mill } = await startFleet({ script: ['Done.'], config: { retentionDays: 1 / 86_400 } });
  const submit = () => mill.submitBatch('agent', prompts(3), { id: 'nightly', fresh: true });
  await (await submit()).wait();
  const batch = await submit();
  await batch.wait();

  await until(async () => expect((await mill.runs.list()).length).toBe(3));
  expect(await resultsOf(batch)).toHaveLength(3);
});
