import { expect, test } from 'vitest';
import { addClient, startModel, until } from '../support/fleet.js';
import { configText, createProject } from '../support/project.js';
import { answersTo, echoScript, expectNothingLeft, gate, prompts, sizesOf, textsOf } from './support.js';

const ROWS = prompts(5);
const COMMAND = ['batch', 'rows.jsonl', '--out', 'out.jsonl', '--economy', '--work'];
const files = {
  'turnmill.config.ts': configText({ tools: "tool('echo', ({ prompt }) => prompt)" }).replace(
    /recoveryMs: \d+/,
    'recoveryMs: 1000',
  ),
  'rows.jsonl': ROWS.map((prompt) => JSON.stringify({ prompt })).join('\n'),
};

test.each(['SIGKILL', 'SIGINT'])('after %s during a create, the same command pays nothing twice', async (signal) => {
  const onCreate = async () => {
    if (model.batches.length > 1) return;
    const ended = first.kill(signal);
    await (signal === 'SIGKILL' ? ended : until(() => expect(first.stderr).toContain('Ctrl-C again')));
  };
  const model = await startModel(echoScript, { batches: { onCreate } });
  const project = createProject({ model, files });
  const first = project.start(COMMAND);
  await first.ended;
  expect(sizesOf(model)).toEqual([5]);

  expect(await project.run(COMMAND)).toMatchObject({ status: 0 });
  const results = project.lines('out.jsonl').map((line) => JSON.parse(line));
  expect(results.map(({ text }) => text)).toEqual(answersTo(ROWS));
  expect(model.stats.requests).toBe(10);
  expect(results.reduce((sum, { usage }) => sum + usage.outputTokens, 0)).toBe(model.stats.batch.outputTokens);
  await expectNothingLeft(project.client);
});

async function freezeFirstWorker(batchesFor) {
  const frozen = gate();
  let freezes = 1;
  const freeze = () => {
    frozen.open();
    return freezes-- > 0 && first.child.kill('SIGSTOP');
  };
  const batches = batchesFor(freeze);
  const model = await startModel(echoScript, { batches });
  const project = createProject({ model, files });
  const first = await project.worker();
  const batch = await (await addClient(project.client)).submitBatch('agent', ROWS, { economy: true });
  await frozen.opened;
  await project.worker();
  expect(await textsOf(batch)).toEqual(answersTo(ROWS));
  first.child.kill('SIGCONT');
  return { model, project, first, batches };
}

test('a coordinator that is frozen after its create is overtaken, and does no harm when it wakes', async () => {
  const { model, project, first } = await freezeFirstWorker((freeze) => ({ onCreate: freeze }));
  await first.kill('SIGTERM');

  expect(sizesOf(model)).toEqual([5, 5]);
  await expectNothingLeft(project.client);
});

test('a Message Batch that is created after its turns have moved on is canceled', async () => {
  const arrival = gate();
  const { model, batches } = await freezeFirstWorker((freeze) => ({
    beforeCreate: () => (freeze() ? arrival.opened : undefined),
  }));
  batches.delayMs = 60_000;
  arrival.open();

  await until(() => expect(model.batches[2].request_counts.canceled).toBe(5));
  expect(model.requests.filter(({ reply }) => reply)).toHaveLength(10);
});
