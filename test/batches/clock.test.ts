import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { defineAgent, RetryLater } from '../../src/index.js';
import { toolUse } from '../../src/testing/index.js';
import { addWorker, hang, MODEL, startFleet, startModel, tool, until } from '../support/fleet.js';
import { configText, createProject } from '../support/project.js';
import { gate, jsonl, parseLines, prompts, resultsOf } from './support.js';

const timeoutMs = 3000;
const pastTheLimit = () => sleep(timeoutMs + 1200);
const script = [toolUse('lookup', {}), ({ results }) => results[0].text];
const found = (count) => Array(count).fill('Found.');
const textOf = ({ text, error }) => error?.code ?? text;
const textsOf = async (batch) => (await resultsOf(batch)).map(textOf);

test("a tool's RetryLater spends none of the time of a row, or of a row above it", async () => {
  let calls = 0;
  const lookup = tool('lookup', () => {
    if (++calls === 1) throw new RetryLater({ afterMs: timeoutMs + 500 });
    return 'Found.';
  });
  const helper = defineAgent({ name: 'helper', description: 'Looks up.', model: MODEL, tools: [lookup], timeoutMs });
  const { mill } = await startFleet({
    script: ({ prompt, results: [result] }) =>
      result?.text ?? (prompt === 'Delegate' ? toolUse('helper', { task: 'Look' }) : toolUse('lookup', {})),
    agent: { tools: [lookup, helper], timeoutMs },
  });
  expect(await textsOf(await mill.submitBatch('agent', [...prompts(3), 'Delegate', 'Delegate']))).toEqual(found(5));
});

test("a wait for a tool's worker spends a single run's time, and not a row's", async () => {
  const agent = { tools: [tool('lookup', () => 'Found.')], timeoutMs };
  const { mill, config, ask } = await startFleet({ script, agent, worker: { coordinator: true } });
  const batch = await mill.submitBatch('agent', prompts(3));
  expect(textOf(await ask())).toBe('timeout');
  await addWorker(config, { tools: ['lookup'] });
  expect(await textsOf(batch)).toEqual(found(3));
});

test.each(['queue', 'coordinator'])('a row whose own work takes too long times out: %s', async (runIn) => {
  const agent = { tools: [tool('lookup', hang, { runIn })], timeoutMs: 1500 };
  const { mill } = await startFleet({ script, agent });
  expect(await textsOf(await mill.submitBatch('agent', prompts(2)))).toEqual(['timeout', 'timeout']);
});

test("a row's steps add up to its time", async () => {
  const agent = { tools: [tool('lookup', () => sleep(1200, 'Found.'))], timeoutMs, maxTurns: 5 };
  const { mill } = await startFleet({ script: () => toolUse('lookup', {}), agent });
  expect(await textsOf(await mill.submitBatch('agent', prompts(1)))).toEqual(['timeout']);
});

test.each([
  ['a kill', 'SIGKILL'],
  ['a sleep', 'SIGSTOP'],
])('%s spends no time of the rows that were calling the model or a tool', async (_, signal) => {
  const back = gate();
  const model = await startModel(async ({ prompt, results: [result] }) => {
    if (prompt === 'Slow') await back.opened;
    return result?.text ?? toolUse('lookup', {});
  });
  const tools = `tool('lookup', async () => {
    effect('started');
    while (!existsSync('back')) await sleep(20);
    return sleep(50, 'Found.');
  }, { idempotent: true, timeoutMs: ${timeoutMs} })`;
  const files = {
    'turnmill.config.ts': configText({ tools, agent: `timeoutMs: ${timeoutMs}` }),
    'in.jsonl': jsonl(['Slow', 'Slow', 'Quick', 'Quick']),
  };
  const project = createProject({ model, files });
  const command = ['batch', 'in.jsonl', '--out', 'out.jsonl', '--work'];
  const first = project.start(command);
  await until(() => expect([project.effects().length, model.requests.length]).toEqual([2, 4]));

  first.child.kill(signal);
  await pastTheLimit();
  project.write('back', '');
  back.open();
  first.child.kill('SIGCONT');
  await (signal === 'SIGSTOP' ? first.ended : project.run(command));

  expect(parseLines(project.read('out.jsonl')).map(textOf)).toEqual(found(4));
});

test("a row does not time out while a killed worker's lock lasts", async () => {
  const model = await startModel(script);
  const tools = `tool('lookup', () => (effect('started'), existsSync('back') ? 'Found.' : sleep(60_000)), { idempotent: true })`;
  const config = configText({ tools, agent: `timeoutMs: ${timeoutMs}` }).replace(
    'recoveryMs: 3000',
    'recoveryMs: 10_000',
  );
  const project = createProject({ model, files: { 'turnmill.config.ts': config, 'in.jsonl': jsonl(prompts(2)) } });
  const [, doomed] = await Promise.all([project.worker(['--coordinator']), project.worker(['--tools', 'lookup'])]);
  const command = project.start(['batch', 'in.jsonl', '--out', 'out.jsonl']);
  await until(() => expect(project.effects()).toHaveLength(2));

  await doomed.kill();
  project.write('back', '');
  await project.worker(['--tools', 'lookup']);
  await command.ended;

  expect(parseLines(project.read('out.jsonl')).map(textOf)).toEqual(found(2));
});
