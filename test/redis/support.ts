import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { toolUse } from '../../src/testing/index.js';
import { hang, rawRedis, startFleet, tool, until } from '../support/fleet.js';
import { hasRedisBinary, startRedis } from '../support/redis.js';

export const HOST = '127.0.0.1';

export const serverTest = test.extend({
  binary: [
    ({ skip }, use) => {
      skip(!hasRedisBinary, 'It needs redis-server or valkey-server on PATH.');
      return use(undefined);
    },
    { auto: true },
  ],
});

export async function ownRedis(args = [], options = {}) {
  const server = await startRedis({ args: ['--repl-diskless-sync-delay', 0, ...args].map(String), ...options });
  onTestFinished(server.stop);
  return server;
}

/** Uses all that needs Redis: a run with live events, a retried tool, a batch, a list, and a cancel that reaches a tool. */
export async function expectWorkingFleet(config) {
  const hanging = [];
  const tried = new Set();
  let progressSeen = false;
  const tools = [
    tool('report', async (_, { progress }) => {
      for (; !progressSeen; await sleep(20)) progress('working');
      return 'reported';
    }),
    tool(
      'flaky',
      (_, { idempotencyKey }) => {
        if (tried.size < tried.add(idempotencyKey).size) throw new Error('Not yet');
        return 'retried';
      },
      { idempotent: true, attempts: 2, concurrency: 4, rateLimit: { max: 100, perMs: 1000 } },
    ),
    tool('hang', (input, context) => hanging.push(context.signal) && hang(input, context)),
  ];
  const script = [({ prompt }) => toolUse(prompt, {}), ({ results }) => results[0].text];
  const { mill, worker } = await startFleet({ script, agent: { tools }, config });

  const run = await mill.submit('agent', 'report');
  for await (const event of run.events()) progressSeen ||= event.type === 'progress';
  expect(await run.result()).toMatchObject({ status: 'succeeded', text: 'reported' });

  const batch = await mill.submitBatch('agent', ['report', 'flaky', 'report']);
  await batch.wait();
  const texts = [];
  for await (const { text } of batch.results()) texts.push(text);
  expect(texts).toEqual(['reported', 'retried', 'reported']);

  const hung = await mill.submit('agent', 'hang');
  await until(() => expect(hanging).toHaveLength(1));
  await hung.cancel();
  await until(() => expect(hanging[0].aborted).toBe(true));
  expect(await mill.runs.list()).toHaveLength(5);
  expect(worker.health()).toEqual({ ok: true, problems: [] });
}

/** Replicas on loopback never lag, so they are cut off first: the master dies with writes that only it has. */
async function loseMaster(master) {
  const admin = rawRedis(master.url);
  await admin.acl('SETUSER', 'default', '-psync', '-sync');
  await admin.client('KILL', 'TYPE', 'replica');
  await sleep(300);
  await master.kill();
}

/** Kills the master amid runs of three side effects each. Every acknowledged run must succeed, with no effect repeated. */
export async function expectSurvival(config, master) {
  const effects = [];
  const charge = tool('charge', async ({ turn }, { runId }) => {
    effects.push(`${runId} ${turn}`);
    await sleep(30);
    return 'charged';
  });
  const script = ({ turn }) => (turn < 3 ? toolUse('charge', { turn }) : 'Done');
  const { mill, worker } = await startFleet({
    script,
    agent: { tools: [charge] },
    config: { waitForReplicas: 1, recoveryMs: 3000, ...config },
  });

  const runs = [];
  let failed = Promise.resolve();
  for (let id = 0; id < 40; id++) {
    if (id === 20) failed = loseMaster(master);
    runs.push(await until(() => mill.submit('agent', `Order ${id}`, { id: `order-${id}` })));
  }
  await failed;
  const results = await Promise.all(runs.map((run) => run.result()));

  expect(results.map(({ status, turns }) => `${status} ${turns}`)).toEqual(Array(40).fill('succeeded 4'));
  expect(effects).toEqual([...new Set(effects)]);
  const toolErrors = results.reduce((sum, result) => sum + result.toolErrors, 0);
  expect(effects.length).toBeGreaterThanOrEqual(120 - toolErrors);
  await until(() => expect(worker.health().ok).toBe(true));
}

export const PASSWORD = 'p@ss/w:rd#1%';

/** Runs the ACL line of the manual, so that the manual cannot go stale. */
export async function addDocumentedUser(admin) {
  const manual = readFileSync(new URL('../../docs/deployment.md', import.meta.url), 'utf8');
  const [line] = manual.match(/(?<=^ACL ).*/m);
  await admin.acl(...line.replace('PASSWORD', PASSWORD).split(' '));
  return { username: 'turnmill', password: PASSWORD };
}

/** What the ACL has refused, but for the CLIENT commands by which ioredis would introduce itself. */
export async function refusedByAcl(admin) {
  const refused = (await admin.acl('LOG')).map((entry) => entry[entry.indexOf('object') + 1]);
  return refused.filter((object) => !/^client(\|setinfo)?$/.test(object));
}
