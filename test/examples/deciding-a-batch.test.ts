import { expect, test } from 'vitest';
import { toolUse } from '../../src/testing/index.js';
import { resultsOf, scratch, withAgent } from '../batches/support.js';
import { waitingCalls } from '../features/support.js';
import { addClient, startFleet, tool, until } from '../support/fleet.js';
import { createProject } from '../support/project.js';

const tools = [tool('pay', () => 'Paid.', { needsApproval: true })];
const script = ({ prompt, results }) => results[0]?.text ?? (prompt === 'Pay' ? toolUse('pay', {}) : 'No need.');

/** A batch in which one row has succeeded and two wait for approval. */
async function startWaitingBatch() {
  const fleet = await startFleet({ script, agent: { tools } });
  const file = scratch().write('in.csv', 'id,prompt\na,Hello\nb,Pay\nc,Pay\n');
  const batch = await fleet.mill.submitFile('agent', file);
  await waitingCalls(fleet.mill, 2);
  await until(async () => expect((await batch.status()).succeeded).toBe(1));
  const project = createProject({ env: { TURNMILL_NAMESPACE: fleet.config.namespace } });
  return { ...fleet, file, batch, project };
}

test('a batch that waits only for people counts the calls, and promises no time', async () => {
  const { batch, project } = await startWaitingBatch();
  expect(await batch.forecast()).toMatchObject({ etaMs: null, waiting: { message: '2 calls wait for approval.' } });
  const [shown, listed, mistyped] = await Promise.all([
    project.run(['batches', 'show', batch.id]),
    project.run(['runs', 'approvals', '--limit', '1']),
    project.run(['runs', 'approvals', '--batch', 'mistyped']),
  ]);
  expect(shown.stdout).toContain(`turnmill runs approvals --batch ${batch.id}`);
  expect(listed.stdout.match(/needs approval/g)).toHaveLength(1);
  expect(listed.stderr).toContain('More wait');
  expect(mistyped).toMatchObject({ status: 2, stderr: expect.stringContaining('no batch "mistyped"') });
});

test("commands take a row's id with --batch", async () => {
  const { batch, project } = await startWaitingBatch();
  const onRow = (verb, id) => project.run(['runs', verb, id, '--batch', batch.id]);
  const [shown, missing] = await Promise.all([
    onRow('show', 'a'),
    onRow('show', 'z'),
    onRow('approve', 'b'),
    onRow('cancel', 'c'),
  ]);
  expect(shown.stdout).toContain('No need.');
  expect(missing).toMatchObject({ status: 2, stderr: expect.stringContaining('no row "z"') });
  expect(await resultsOf(batch)).toMatchObject([{ id: 'a' }, { text: 'Paid.' }, { status: 'canceled' }]);
});

test('after a deploy, the refusal names the way to carry on, which disturbs no approval', async () => {
  const { batch, config, file, mill } = await startWaitingBatch();
  const waiting = await mill.approvals.list();
  const deployed = await addClient(withAgent(config, { tools, system: 'New.' }));
  await expect(deployed.submitFile('agent', file)).rejects.toThrow(`--id ${batch.id} carries on`);
  expect(await deployed.submitFile('agent', file, { id: batch.id })).toMatchObject({ kept: 1 });
  expect(await mill.approvals.list()).toEqual(waiting);
});

test('the refusal of another template says that finished rows would run again', async () => {
  const { file, mill } = await startWaitingBatch();
  await expect(mill.submitFile('agent', file, { prompt: 'Now: {{prompt}}' })).rejects.toThrow(/finished rows again/);
});
