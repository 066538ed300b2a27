import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { toolUse } from '../../src/testing/index.js';
import { newNamespace, startModel, until } from '../support/fleet.js';
import { configText, createProject } from '../support/project.js';
import { redisUrl } from '../support/redis.js';
import { pathOf } from './support.js';

const run = promisify(execFile);

/** An orphan that has ended stays in the table until something reaps it. */
const isRunning = (pid) =>
  run('ps', ['-o', 'stat=', '-p', pid]).then(
    ({ stdout }) => !stdout.includes('Z'),
    (error) => (error.code === 1 ? false : Promise.reject(error)),
  );

test('a stubborn server behind a launcher outlives neither the listing nor a killed worker', async () => {
  const model = await startModel([toolUse('s__hang', {}), 'Done.']);
  const args = ['-c', 'node "$0"; true', pathOf('server.mjs')];
  const server = JSON.stringify({ name: 's', command: 'sh', args, env: { LOG: 'effects.log', STUBBORN: '1' } });
  const config = `import { mcpTools } from 'turnmill/mcp';${configText({ tools: `...(await mcpTools(${server}))` })}`;
  const project = createProject({ model, files: { 'turnmill.config.ts': config } });
  const running = () =>
    Promise.all(
      project
        .effects()
        .flatMap((line) => line.match(/(?<=pid )\d+/) ?? [])
        .map(isRunning),
    );

  const worker = await project.worker();
  expect(await project.run(['run', '--detach', 'Go.'])).toMatchObject({ status: 0 });
  await until(() => expect(project.effects()).toContain('hang'));
  expect(await running()).toEqual([false, false, true]);
  await worker.kill();
  await until(async () => expect(await running()).toEqual([false, false, false]));
});

test('the example reads a file through the filesystem server, and ends by itself', async () => {
  const env = { PATH: process.env.PATH, REDIS_URL: redisUrl(), TURNMILL_NAMESPACE: newNamespace() };
  const { stdout } = await run(process.execPath, [pathOf('../../examples/mcp/index.mjs')], { env });
  expect(stdout).toContain('The note says: Buy oat milk.');
});
