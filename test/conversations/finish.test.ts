import { expect, test } from 'vitest';
import { fault } from '../../src/testing/index.js';
import { addClient, addWorker, startFleet, startModel, until } from '../support/fleet.js';
import { queueOf } from '../support/probes.js';
import { configText, createProject } from '../support/project.js';
import { lastSaid } from './support.js';

test('onFinish is tried again after a throw, under one key for each exchange', async () => {
  const calls = [];
  function onFinish({ text }, { idempotencyKey, context }) {
    if (calls.push({ text, idempotencyKey, context }) === 1) throw new Error('Down');
  }
  const { mill } = await startFleet({ script: ['One', 'Two'], agent: { onFinish } });
  await (await mill.submit('agent', 'Go.', { context: 7 })).send('More.');
  await until(() => expect(calls).toHaveLength(3));

  expect(new Set(calls.map(({ text, context }) => text + context))).toEqual(new Set(['One7', 'Two7']));
  expect(new Set(calls.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(2);
});

test('onFinish hears of a cancel by a client with no config, though its job is removed', async () => {
  const heard = [];
  const { config, worker } = await startFleet({
    script: [fault.pings()],
    agent: { onFinish: ({ status }) => heard.push(status) },
  });
  await worker.close();
  const bare = await addClient({ redis: config.redis, namespace: config.namespace });
  await (await bare.submit('agent', 'Go.')).cancel();
  const [job] = await queueOf(config, 'finish-agent').getJobs();
  await job.remove();
  await addWorker(config);
  await until(() => expect(heard).toEqual(['canceled']));
});

test('onFinish runs again when its worker is killed', async () => {
  const agent = `onFinish: async ({ text }) => { effect(text); if (!existsSync('second')) await sleep(600_000); }`;
  const project = createProject({
    model: await startModel(['Done']),
    files: { 'turnmill.config.ts': configText({ agent }) },
  });
  const first = await project.worker();
  await (await addClient(project.client)).submit('agent', 'Go.');
  await until(() => expect(project.effects()).toEqual(['Done']));
  await first.kill();
  project.write('second', '');
  await project.worker();
  await until(() => expect(project.effects()).toEqual(['Done', 'Done']));
});

test('the commands hold a conversation on the private Redis, and wait for onFinish', async () => {
  const agent = `onFinish: async ({ text }, { context }) => { await sleep(200); effect(text + context.n); }`;
  const model = await startModel((request) => `Re: ${lastSaid(request)}`);
  const project = createProject({ model, redis: null, files: { 'turnmill.config.ts': configText({ agent }) } });
  const say = (line) => project.run(line.split(' '));

  expect(await say('run --id r --context {"n":1} --tags t --group g a')).toMatchObject({
    status: 0,
    stdout: 'Re: a\n',
  });
  expect(await say('runs send r b')).toMatchObject({ status: 0, stdout: 'Re: b\n' });
  expect(await say('runs fork r --turn 1 --id f c')).toMatchObject({ status: 0, stdout: 'Re: c\n' });
  expect(project.effects()).toEqual(['Re: a1', 'Re: b1', 'Re: c1']);
  expect(await say('runs delete r')).toMatchObject({ status: 0 });
  expect(JSON.parse((await say('runs list --tags t --group g --json')).stdout)).toMatchObject([{ runId: 'f' }]);
});
