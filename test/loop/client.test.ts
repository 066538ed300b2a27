import { pino } from 'pino';
import { expect, test } from 'vitest';
import { fault, toolUse } from '../../src/testing/index.js';
import { addClient, resultsIn, startFleet, startModel, tool } from '../support/fleet.js';
import { configText, createProject } from '../support/project.js';
import { redisUrl } from '../support/redis.js';
import { collect } from '../testing/support.js';

test('the same id and input give the same run, and other input is a conflict', async () => {
  const { ask, model } = await startFleet({ script: ['Done.'] });
  const options = { id: 'order-17', context: { a: 1, b: 2 } };
  const [first, second] = await Promise.all([ask('Go.', options), ask('Go.', options)]);
  expect(second).toEqual(first);
  expect(await ask('Go.', { ...options, context: { b: 2, a: 1 } })).toEqual(first);
  await expect(ask('Stop.', options)).rejects.toMatchObject({ code: 'conflict' });
  await expect(ask('Go.', { ...options, context: 3 })).rejects.toMatchObject({ code: 'conflict' });
  expect(model.requests).toHaveLength(1);
});

test('events tell the run in order, live or afterwards, and can be taken up again', async () => {
  const { mill } = await startFleet({
    script: [['Looking. ', toolUse('look')], 'Found it.'],
    agent: { tools: [tool('look', () => 'Here')] },
    model: { chunkDelayMs: 5 },
  });
  const run = await mill.submit('agent', 'Go.');
  const live = await collect(run.events());
  const stored = live.filter(({ id }) => id);
  expect(stored.map(({ type }) => type)).toEqual(['reply', 'call', 'outcome', 'reply', 'end']);
  expect(live.flatMap(({ type, text }) => (type === 'text' ? text : [])).join('')).toBe('Looking. Found it.');
  expect(stored.at(-1).result).toEqual(await run.result());
  const rest = await collect(mill.run(run.id).events({ after: stored[1].id }));
  expect(rest.filter(({ id }) => id)).toEqual(stored.slice(2));
});

test('debug logs carry run and call ids, and neither they nor the model get a key or a password', async () => {
  const model = await startModel([[toolUse('leak'), toolUse('child'), toolUse('refuse')], 'Done.']);
  const leak = `(_, { log }) => {
    const text = process.env.ANTHROPIC_API_KEY + ' ' + decodeURIComponent(new URL(process.env.REDIS_URL).password);
    log.info({ text }, 'From the tool');
    throw Object.assign(new Error(text), { request: { authorization: 'third-party-token' } });
  }`;
  const tools = `tool('leak', ${leak}), tool('child', ${leak}, { runIn: 'process' }),
    tool('refuse', () => { throw new ToolError(process.env.ANTHROPIC_API_KEY); })`;
  // The default user of a Redis without a password takes any.
  const redis = Object.assign(new URL(redisUrl()), { username: 'default', password: 'hunter2%2Fredis' }).href;
  const env = { LOG_LEVEL: 'debug', ANTHROPIC_API_KEY: 'gateway-key-123' };
  const project = createProject({ model, redis, env, files: { 'turnmill.config.ts': configText({ tools }) } });
  const workers = await Promise.all([
    project.worker(['--coordinator']),
    project.worker(['--tools', 'leak,child,refuse']),
  ]);
  const run = await (await addClient(project.client)).submit('agent', 'Go.');
  expect(await run.result()).toMatchObject({ toolErrors: 3 });
  await Promise.all(workers.map((worker) => worker.kill('SIGTERM')));

  const logs = workers.map(({ stderr }) => stderr).join('');
  expect(logs + JSON.stringify(model.requests[1].body)).not.toMatch(/gateway-key|hunter2|third-party-token/);
  const lines = logs
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
  for (const { tool_use_id: callId } of resultsIn(model.requests[1]).slice(0, 2)) {
    for (const msg of ['From the tool', 'The tool threw', 'Tool call failed']) {
      expect(lines).toContainEqual(expect.objectContaining({ msg, runId: run.id, callId }));
    }
  }
});

test("a user's own logger gets no key in an error either", async () => {
  const lines = [];
  const apiKey = 'own-logger-key';
  const leak = tool('leak', (_, { log }) => {
    log.error({ err: new Error(apiKey) }, 'Logged');
    throw new Error(apiKey);
  });
  const { ask } = await startFleet({
    script: [toolUse('leak'), fault.error(400, { message: `Bad ${apiKey}` })],
    agent: { tools: [leak] },
    config: { anthropic: { apiKey }, logger: pino({ level: 'debug' }, { write: (line) => lines.push(line) }) },
  });
  expect((await ask()).error.message).toBe('Bad [redacted]');
  expect(lines.join()).toMatch(/Logged.*The tool threw.*Model call failed/s);
  expect(lines.join()).not.toContain(apiKey);
});
