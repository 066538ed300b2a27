import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../batches/support.js';
import { hasRedisBinary } from '../support/redis.js';

const STORY = fileURLToPath(new URL('../../examples/ticket-triage/start.mjs', import.meta.url));

test.skipIf(!hasRedisBinary)('ticket triage gets through a kill, a deploy and its approvals', async () => {
  const env = { PATH: process.env.PATH, TMPDIR: scratch().dir };
  const story = promisify(execFile)(process.execPath, [STORY, '--tickets', '36'], { env });
  onTestFinished(() => void story.child.kill());
  const { stdout } = await story;
  expect(stdout).toMatch(/Approved refund.*Denied refund.*through the dashboard's API/s);
  expect(stdout).toMatch(/36 tickets have one row each: [1-9]\d* by the old prompt, [1-9]\d* by the new/);
  expect(stdout).toMatch(/[1-9]\d* refunds were paid, none twice, and [12] denied/);
});
