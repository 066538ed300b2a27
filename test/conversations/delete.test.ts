import { expect, test } from 'vitest';
import { defineAgent } from '../../src/index.js';
import { reply, toolUse } from '../../src/testing/index.js';
import { hang, MODEL, rawRedis, startFleet, tool, until } from '../support/fleet.js';
import { dump, gate } from '../support/probes.js';
import { lastSaid } from './support.js';

const OWN = { id: 'SECRET-id', context: { key: 'SECRET' }, system: 'SECRET' };
const LABELED = { ...OWN, tags: ['SECRET-tag'], group: 'SECRET-group' };

/** The prompt's first word is the tool to call. */
function script(request) {
  const [word] = lastSaid(request).split(' ');
  if (word === 'block') return toolUse('hang', {});
  if (word === 'refuse') return reply('SECRET', { stopReason: 'refusal' });
  return word ? toolUse(word, { task: 'hang SECRET' }) : 'SECRET answer';
}

async function start({ agent, ...options } = {}) {
  const hung = [];
  const hanging = tool('hang', (...args) => hung.push(args) && hang(...args));
  const tools = [
    hanging,
    tool('big', () => 'SECRET '.repeat(50_000)),
    tool('throws', () => Promise.reject(new Error('SECRET'))),
    tool('risky', hang, { needsApproval: true }),
    defineAgent({ name: 'helper', description: 'Helps.', model: MODEL, tools: [hanging] }),
  ];
  const fleet = await startFleet({ script, agent: { tools, ...agent }, ...options });
  const redis = rawRedis();
  async function traces(ids) {
    const lines = Object.entries(await dump(redis, fleet.config.namespace)).map((entry) => JSON.stringify(entry));
    return lines
      .filter((line) => ['SECRET', ...ids].some((word) => line.includes(word)))
      .map((line) => line.slice(0, 400));
  }
  /** A job that a worker holds goes when that worker lets go of it. */
  const expectNoTrace = (...ids) => expect.poll(() => traces(ids), { timeout: 8000 }).toEqual([]);
  return { ...fleet, hung, expectNoTrace };
}

test.each(['big', 'throws', 'refuse'])('a finished run (%s) and its fork leave no trace', async (word) => {
  const { mill, expectNoTrace } = await start({ agent: { onFinish: () => Promise.reject(new Error('SECRET')) } });
  const run = await mill.submit('agent', `${word} SECRET`, LABELED);
  await (await run.send(`${word} SECRET`, { id: 'SECRET' })).result();
  const fork = await run.fork({ turn: 1, input: `${word} SECRET` });
  await fork.result();
  for (const { runId } of await mill.runs.list({ tags: LABELED.tags }))
    expect(await mill.run(runId).delete()).toBe(true);

  await expectNoTrace(fork.id);
  expect(await run.delete()).toBe(false);
  await expect(run.result()).rejects.toMatchObject({ code: 'not_found' });
});

test.each(['hang', 'risky', 'helper'])('a live run (%s) with a message waiting leaves no trace', async (word) => {
  const { mill, hung, expectNoTrace } = await start();
  const run = await mill.submit('agent', `${word} SECRET`, LABELED);
  await run.send('hang SECRET');
  await until(async () => expect([...hung, ...(await mill.approvals.list())]).toHaveLength(1));
  const ids = (await mill.runs.list()).map(({ runId }) => runId);
  await run.delete();
  await expectNoTrace(...ids);
});

test('a queued run leaves no trace, with no worker to tidy up', async () => {
  const { mill, expectNoTrace } = await start({ worker: false });
  await (await mill.submit('agent', 'SECRET', LABELED)).delete();
  await expectNoTrace();
});

test("a conversation that waits behind its group's cap leaves no trace", async () => {
  const { mill, expectNoTrace } = await start({ config: { groupConcurrency: 1 } });
  const run = await mill.submit('agent', 'refuse SECRET', { ...OWN, group: 'g' });
  await run.result();
  await mill.submit('agent', 'block', { group: 'g' });
  await run.send('hang SECRET');
  await run.delete();
  await expectNoTrace();
});

test('a run that is deleted while its onFinish runs leaves no trace', async () => {
  const held = gate();
  const { mill, expectNoTrace } = await start({
    agent: { onFinish: (...args) => held.run(...args).then(Promise.reject) },
  });
  const run = await mill.submit('agent', 'refuse SECRET', LABELED);
  await until(() => expect(held.calls).toHaveLength(1));
  await run.delete();
  held.open();
  await expectNoTrace();
});

test.each([false, true])("a batch's row leaves no trace (economy: %s)", async (economy) => {
  const { mill, model, expectNoTrace } = await start({ model: { batches: { delayMs: 600_000 } } });
  const batch = await mill.submitBatch('agent', [{ ...OWN, input: 'refuse SECRET' }], { economy });
  if (economy) await until(() => expect(model.batches).toHaveLength(1));
  else await batch.wait();
  const [{ runId }] = await mill.runs.list({ batch: batch.id });
  await mill.run(runId).delete();
  await expectNoTrace(runId);
  expect(await batch.status()).toMatchObject({ total: 0, failed: 0, canceled: 0 });
});
