import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { redisUrl } from '../support/redis.js';

test.each([
  ['approval', 'Approving refund {"usd":250}\nRefunded $250.'],
  ['deferred', 'Ada has signed.'],
  ['sub-agents', 'Softly falls the rain. Softly falls the snow.\nWith its 2 sub-agents it cost $0.0'],
  ['typed-output', '5 stars, in 2 turns'],
  ['sdk-tools', 'It is sunny in Tokyo.'],
  ['long-runs', 'The whole result has 10000 characters.\nNothing is wrong.'],
])('the %s example runs', async (name, expected) => {
  const example = fileURLToPath(new URL(`../../examples/${name}/index.mjs`, import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [example], { env: { REDIS_URL: redisUrl() } });
  expect(stdout).toContain(expected);
});
