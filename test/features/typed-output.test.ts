import { expect, test } from 'vitest';
import { z } from 'zod';
import { defineAgent } from '../../src/index.js';
import { toolUse } from '../../src/testing/index.js';
import { addWorker, MODEL, startFleet, tool } from '../support/fleet.js';
import { waitingCalls } from './support.js';

const output = z.object({ stars: z.number().max(5) });

test('an answer that fails the schema is sent back for correction', async () => {
  const { ask, model } = await startFleet({ script: ['Five', '{"stars":9}', '{"stars":5}'], agent: { output } });
  expect(await ask()).toMatchObject({ status: 'succeeded', output: { stars: 5 }, turns: 3 });
  const { messages, output_config } = model.requests[2].body;
  expect(output_config.format).toMatchObject({ type: 'json_schema', schema: { required: ['stars'] } });
  expect(JSON.stringify(messages.at(-1))).toMatch(/stars: Too big/);
});

test('corrections end at maxTurns', async () => {
  const { ask } = await startFleet({ script: () => '{"stars":9}', agent: { output, maxTurns: 2 } });
  expect(await ask()).toMatchObject({ status: 'failed', output: null, turns: 2, error: { code: 'invalid_output' } });
});

test('across a deploy, a run is held to the schema that it began with', async () => {
  const tools = [tool('wait', () => 'Done', { needsApproval: true })];
  const script = [toolUse('wait', {}), '{"grade":"A"}', '{"stars":4}'];
  const { mill, worker, config } = await startFleet({ script, agent: { output, tools } });
  const run = await mill.submit('agent', 'Go.');
  await waitingCalls(mill, 1);
  await worker.close();
  const agent = defineAgent({ name: 'agent', model: MODEL, tools, output: z.object({ grade: z.string() }) });
  await addWorker({ ...config, agents: [agent] });
  await run.approve();
  expect((await run.result()).output).toEqual({ stars: 4 });
});

test('a run that ran out of turns on a wrong answer is asked for the correction when it is retried', async () => {
  const script = [
    '{"score":"high"}',
    ({ body }) => (JSON.stringify(body.messages.at(-1)).includes('score') ? '{"score":9}' : ''),
  ];
  const { mill } = await startFleet({ script, agent: { output: z.object({ score: z.number() }), maxTurns: 1 } });
  const run = await mill.submit('agent', 'Rate it.');
  expect((await run.result()).error.code).toBe('invalid_output');
  await run.retry();
  expect(await run.result()).toMatchObject({ status: 'succeeded', output: { score: 9 }, turns: 2 });
});
