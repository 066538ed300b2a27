import { spawn, spawnSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { toolUse } from '../../src/testing/index.js';
import { addClient, startModel, until } from '../support/fleet.js';
import { configText, createProject } from '../support/project.js';
import { echo, waitingCalls } from './support.js';

const PAY = `tool('pay', ({ to }) => 'Paid ' + to, { needsApproval: true })`;

async function startProject(script, config, files = {}) {
  const model = await startModel(script);
  return createProject({ model, files: { 'turnmill.config.mjs': config, ...files } });
}

test('a batch lists what waits, commands decide it, and typed output fills columns', async () => {
  const script = [toolUse('pay', { to: 'Ada' }), ({ results }) => JSON.stringify({ paid: !results[0].isError })];
  const config = configText({ tools: PAY, agent: 'output: z.object({ paid: z.boolean() })' });
  const project = await startProject(script, config, { 'in.csv': 'id,prompt\na,One\nb,Two\n' });
  const batch = project.start(['batch', 'in.csv', '--out', 'out.csv', '--work']);
  await until(() => expect(batch.stderr.match(/turnmill runs approve/g)).toHaveLength(2));
  const waiting = JSON.parse((await project.run(['runs', 'approvals', '--json'])).stdout);
  const [a, b] = ['a', 'b'].map((id) => waiting.find(({ rowId }) => rowId === id));
  expect((await project.run(['runs', 'approve', a.runId, '--by', 'grace'])).status).toBe(0);
  expect((await project.run(['runs', 'deny', b.runId, b.callId, '--reason', 'No'])).status).toBe(0);
  expect((await batch.ended).status).toBe(0);
  const [header, ...rows] = project.lines('out.csv').map((line) => line.trim().split(','));
  expect(rows.map((row) => row[header.indexOf('output.paid')])).toEqual(['true', 'false']);
  expect(await project.run(['runs', 'approve', b.runId])).toMatchObject({
    status: 2,
    stderr: expect.stringMatching(/no call that waits/),
  });
  expect((await project.run(['runs', 'show', a.runId])).stdout).toMatch(/approved by grace/i);
});

test('a process tool defers, and its call outlives its worker', async () => {
  const tools = `tool('sign', (_, { token }) => (effect(token), defer()), { runIn: 'process' })`;
  const project = await startProject(
    [toolUse('sign', {}), echo],
    `import { defer } from 'turnmill';${configText({ tools })}`,
  );
  const worker = await project.worker();
  const run = await (await addClient(project.client)).submit('agent', 'Go.');
  await until(async () => expect((await run.status()).waiting?.code).toBe('deferred'));
  await worker.kill();
  const complete = async (text) =>
    (await project.run(['runs', 'complete', ...project.effects(), '--result', text])).status;
  expect([await complete('Signed'), await complete('Again')]).toEqual([0, 1]);
  await project.worker();
  expect((await run.result()).text).toBe('Signed');
});

test('the doctor knows a sub-agent, and that it is no queue', async () => {
  const tools = `defineAgent({ name: 'helper', description: 'Pays one person, when asked to.', model: 'claude-sonnet-5', tools: [${PAY}] })`;
  const project = await startProject(['Done'], configText({ tools }));
  await project.worker();
  const { stdout } = await project.run(['doctor']);
  expect(stdout).toContain('Agents: 2. Tools: 1.');
  expect(stdout).toContain('every agent and tool is served');
  expect((await project.run(['run', 'Go.'])).stdout).toBe('Done\n');
});

const hasScript = /util-linux/.test(spawnSync('script', ['--version'], { encoding: 'utf8' }).stdout ?? '');

function runInTerminal({ dir, client }) {
  const COMMAND = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));
  const env = {
    PATH: process.env.PATH,
    NODE: process.execPath,
    COMMAND,
    REDIS_URL: client.redis,
    TURNMILL_NAMESPACE: client.namespace,
  };
  const child = spawn('script', ['-qec', 'exec "$NODE" "$COMMAND" run Go.', '/dev/null'], { cwd: dir, env });
  onTestFinished(() => void child.kill('SIGKILL'));
  const running = { child, stdout: '' };
  child.stdout.on('data', (text) => (running.stdout += text));
  running.ended = new Promise((resolve) => child.on('close', (status) => resolve({ status, stdout: running.stdout })));
  return running;
}

test.skipIf(!hasScript)('a terminal asks, and moves on when someone else decides first', async () => {
  const calls = ['Ada', 'Bo', 'Cy'].map((to) => toolUse('pay', { to }, to));
  const project = await startProject([calls, echo], configText({ tools: PAY }));
  await project.worker();
  const running = runInTerminal(project);
  const mill = await addClient(project.client);
  const answer = async (question, text) => {
    await until(() => expect(running.stdout).toMatch(question));
    await (typeof text === 'string' ? running.child.stdin.write(text) : text());
  };
  const [{ runId }] = await waitingCalls(mill, 3);
  await answer(/"to": "Ada".*Run it\?/s, () => mill.run(runId).approve('Ada'));
  await answer(/no longer waits.*"to": "Bo".*Run it\?/s, 'y\n');
  await answer(/"to": "Cy".*Run it\?/s, 'n\n');
  await answer(/Why not\?/, 'Too late\n');
  expect(await running.ended).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/Paid Ada \| Paid Bo \| error: .*Too late/),
  });
});
