import { expect, test } from 'vitest';
import { toolUse } from '../../src/testing/index.js';
import { resultsIn, startModel } from '../support/fleet.js';
import { configText, createProject } from '../support/project.js';

test('three processes answer one reply with two results, the hung one as an error', async () => {
  const model = await startModel([
    [toolUse('get_weather', { city: 'Tokyo' }), toolUse('convert_currency', { amount: 100, from: 'USD', to: 'JPY' })],
    'It is 9 °C, and I could not convert.',
  ]);
  const tools = `
    tool('get_weather', ({ city }) => (effect('weather ' + process.pid), city + ': 9 °C')),
    tool('convert_currency', () => (effect('currency ' + process.pid), new Promise(() => {})), { timeoutMs: 300 })`;
  const project = createProject({ model, files: { 'turnmill.config.ts': configText({ tools }) } });
  const withoutKey = { env: { ANTHROPIC_API_KEY: '' } };
  const [weather, currency] = await Promise.all([
    project.worker(['--tools', 'get_weather'], withoutKey),
    project.worker(['--tools', 'convert_currency'], withoutKey),
    project.worker(['--coordinator']),
  ]);

  const { status, stdout } = await project.run(['run', '--json', 'Weather in Tokyo, and 100 USD in yen?'], withoutKey);

  expect(status).toBe(0);
  expect(JSON.parse(stdout)).toMatchObject({ status: 'succeeded', turns: 2, toolErrors: 1 });
  const [first, second] = model.requests[0].reply.content;
  expect(resultsIn(model.requests[1])).toEqual([
    { type: 'tool_result', tool_use_id: first.id, content: 'Tokyo: 9 °C' },
    {
      type: 'tool_result',
      tool_use_id: second.id,
      content: expect.stringMatching(/timed out after 300 ms.*may still/),
      is_error: true,
    },
  ]);
  expect(project.effects().sort()).toEqual([`currency ${currency.child.pid}`, `weather ${weather.child.pid}`]);
});
