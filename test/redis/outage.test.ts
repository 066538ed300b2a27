import { execFile } from 'node:child_process';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect } from 'vitest';
import { ownRedis, serverTest } from './support.js';

serverTest('a program that closes its worker during an outage ends by itself', async ({ signal }) => {
  const { url, pid } = await ownRedis();
  const args = [join(import.meta.dirname, 'outage.mjs'), url, String(pid)];
  expect(await promisify(execFile)(process.execPath, args, { signal })).toEqual({ stdout: '', stderr: '' });
});
