import { expect, test } from 'vitest';
import { configText, createProject } from '../support/project.js';
import { hasRedisBinary } from '../support/redis.js';

const env = { ANTHROPIC_API_KEY: 'never-used' };

test.skipIf(!hasRedisBinary)('the doctor exits with 0 on advice, 1 on a problem and 2 on a bad config', async () => {
  const project = createProject({ redis: null, env });
  await project.run(['init']);
  const fresh = await project.run(['doctor', '--json']);
  expect(fresh.status).toBe(0);
  expect(JSON.parse(fresh.stdout).findings.filter(({ level }) => level !== 'ok')).toEqual([]);

  project.write('turnmill.config.ts', configText({ tools: "tool('get_data', () => '')" }));
  expect(await project.run(['doctor'])).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/advice .*get_data/),
  });
  expect(await project.run(['doctor'], { env: { ANTHROPIC_API_KEY: '' } })).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/problem +There is no API key.\s+Set ANTHROPIC_API_KEY/),
  });

  project.write('turnmill.config.ts', 'export default 1');
  expect(await project.run(['doctor'])).toMatchObject({ status: 2, stdout: '' });
});
