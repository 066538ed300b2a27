import { randomBytes } from 'node:crypto';
import { once } from 'node:events';
import { mkdir, readdir, rename, rm, rmdir } from 'node:fs/promises';
import { connect, createServer, type Socket } from 'node:net';
import { join } from 'node:path';
import { hasCode } from './system-error.js';

const HEARTBEAT_MS = 1000;
const SILENCE_LIMIT_MS = 60_000;

/**
 * Runs `work` while no other caller, in any process, holds the lock at `path`, which must be short enough for a socket.
 *
 * The lock is a folder with one entry: a uniquely named socket on which its holder listens. Taking it is renaming
 * such a folder to `path`, which succeeds only while `path` is absent or empty. A socket that refuses connections has
 * lost its holder, and removing it by name cannot remove a later holder's. So a lock left by SIGKILL is recovered at
 * once and without a race, which locks that go by age or by pid cannot offer.
 */
export async function withLock<T>(path: string, work: () => Promise<T>): Promise<T> {
  const holder = `${process.pid}-${randomBytes(4).toString('hex')}`;
  const claim = `${path}-${holder}`;
  const waiters = new Set<Socket>();
  const server = createServer((waiter) => waiters.add(waiter.on('error', ignore)));
  const heartbeat = setInterval(() => {
    for (const waiter of waiters) waiter.write('.');
  }, HEARTBEAT_MS);

  try {
    await mkdir(claim);
    await once(server.listen(join(claim, holder)), 'listening');
    while (!(await tryToTake(path, claim))) await waitForHolder(path);
    return await work();
  } finally {
    clearInterval(heartbeat);
    server.close();
    for (const waiter of waiters) waiter.destroy();
    await rm(claim, { recursive: true, force: true });
    await rm(join(path, holder), { force: true });
    // Fails, as it should, once the next holder has moved in.
    await rmdir(path).catch(ignore);
  }
}

async function tryToTake(path: string, claim: string): Promise<boolean> {
  try {
    await rename(claim, path);
    return true;
  } catch (error) {
    if (hasCode(error, 'ENOTEMPTY', 'EEXIST')) return false;
    throw error;
  }
}

async function waitForHolder(path: string): Promise<void> {
  const [holder] = await readdir(path).catch(() => []);
  if (holder === undefined) return;
  const socket = connect(join(path, holder)).resume();
  socket.setTimeout(SILENCE_LIMIT_MS, () => {
    socket.destroy(new Error(`Process ${Number.parseInt(holder, 10)} holds its lock and is stuck. Resume or end it.`));
  });
  try {
    await once(socket, 'close');
  } catch (error) {
    if (hasCode(error, 'ECONNREFUSED')) await rm(join(path, holder), { force: true });
    else if (!hasCode(error, 'ENOENT', 'ECONNRESET', 'EAGAIN')) throw error;
  }
}

function ignore(): void {}
