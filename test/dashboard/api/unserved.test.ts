import { expect, test } from 'vitest';
import { toolUse } from '../../../src/testing/index.js';
import { addWorker, tool, until } from '../../support/fleet.js';
import { startApi } from './support.js';

test('a backlog shows with no worker alive, however many calls are ahead of it', async () => {
  const tools = ['common', 'rare'].map((name) => tool(name, () => 'Ok.'));
  const script = [[...Array.from({ length: 20 }, () => toolUse('common', {})), toolUse('rare', {})]];
  const { mill, get, config } = await startApi({ script, agent: { tools }, worker: false });
  const coordinator = await addWorker(config, { coordinator: true });
  await mill.submit('agent', 'Go.');
  const backlogs = async () => (await get('/api/fleet')).tools.map(({ name, backlog }) => `${name} ${backlog}`);
  await until(async () => expect(await backlogs()).toEqual(['common 20', 'rare 1']));
  await coordinator.close();
  expect(await backlogs()).toEqual(['common 20', 'rare 1']);
});
