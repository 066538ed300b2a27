import type { ChildProcess } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { messageOf } from '../core/errors.js';
import { withLock } from './lock.js';
import type { RedisFiles } from './redis-files.js';
import { askToStop, endOfLog, holdsData, recordedPid, spawnServer } from './redis-process.js';

const LEASE_NAME = 'turnmill-lease';
const PATIENCE_MS = 30_000;
const POLL_MS = 2;
const LOADING_POLL_MS = 10;

/**
 * A named connection that says "I am using this server". The kernel closes it when its process dies, so the server's
 * list of clients is always the true count. Leases are taken and returned under one lock, so the server is never
 * started twice, nor stopped under a client that is arriving.
 */
export interface Lease {
  connection: Redis;
  serverPid: number;
  /** Resolves when the connection has closed, for whatever reason. */
  ended: Promise<void>;
}

/** Joins the project's server, starting it if need be. */
export function takeLease(binary: string, files: RedisFiles): Promise<Lease> {
  return withLock(files.lockPath, async () => {
    const lease = await tryToLease(files);
    const pid = recordedPid(files);
    if (lease && lease.serverPid === pid) return lease;
    // It serves a data folder that has since been deleted or replaced.
    if (lease) await shutDown(lease);
    if (pid) await stopUnreachableServer(pid, files);
    return startServer(binary, files);
  });
}

/** Stops the server if no other lease is left. */
export async function returnLease(lease: Lease, files: RedisFiles): Promise<void> {
  const { connection } = lease;
  try {
    await withLock(files.lockPath, async () => {
      // Closing would not do: the next holder of the lock might count this lease before the server saw it close.
      await connection.client('SETNAME', '');
      const clients = String(await connection.client('LIST'));
      if (!clients.includes(` name=${LEASE_NAME} `)) await shutDown(lease);
    });
  } finally {
    disconnect(connection);
  }
}

/** Waits for as long as the server says that it is loading. Undefined if there is no server, or it goes away. */
async function tryToLease({ socketPath }: RedisFiles): Promise<Lease | undefined> {
  const connection = new Redis({
    path: socketPath,
    lazyConnect: true,
    retryStrategy: null,
    // The built-in check sleeps for the server's estimate of its loading time, which starts at a full second.
    enableReadyCheck: false,
    commandTimeout: PATIENCE_MS,
  });
  // Failures also reject the command that they concern.
  connection.on('error', () => {});
  const ended = new Promise<void>((resolve) => connection.once('end', resolve));
  try {
    await connection.connect();
    while (await isLoading(connection)) await sleep(LOADING_POLL_MS);
    await connection.client('SETNAME', LEASE_NAME);
    const serverPid = Number(/^process_id:(\d+)/m.exec(await connection.info('server'))?.[1]);
    return { connection, serverPid, ended };
  } catch (error) {
    if (['close', 'end'].includes(connection.status)) return undefined;
    disconnect(connection);
    throw new Error(`The server at ${socketPath} is not usable: ${messageOf(error)}.`, { cause: error });
  }
}

async function isLoading(connection: Redis): Promise<boolean> {
  return /^loading:1/m.test(await connection.info('persistence'));
}

async function startServer(binary: string, files: RedisFiles): Promise<Lease> {
  const server = await spawnServer(binary, files);
  for await (const _ of attempts()) {
    if (hasExited(server)) {
      throw new Error(`${binary} ended (${server.signalCode ?? `status ${server.exitCode}`}). ${endOfLog(files)}`);
    }
    const lease = await tryToLease(files);
    if (lease) return lease;
  }
  server.kill('SIGKILL');
  throw new Error(`${binary} did not open its socket. ${endOfLog(files)}`);
}

/** One whose starter died before it listened, or whose socket was deleted, would still write to the data. */
async function stopUnreachableServer(pid: number, files: RedisFiles): Promise<void> {
  if (!holdsData(pid, files)) return;
  askToStop(pid);
  for await (const _ of attempts()) if (!holdsData(pid, files)) return;
  throw new Error(`Process ${pid} is using ${files.dataDir}, and neither answers nor stops. End it.`);
}

/** The server flushes its append-only file and exits without a reply, so success looks like a lost connection. */
async function shutDown({ connection }: Lease): Promise<void> {
  await connection.shutdown('NOSAVE').catch(() => {});
  disconnect(connection);
}

/** Disconnecting what has already ended would leave a timer that holds this process open. */
function disconnect(connection: Redis): void {
  if (connection.status !== 'end') connection.disconnect();
}

function hasExited(server: ChildProcess): boolean {
  return server.exitCode !== null || server.signalCode !== null;
}

/** Counts its own pauses only, so that time spent loading does not use up the patience. */
async function* attempts(): AsyncGenerator<void> {
  for (let waitedMs = 0; waitedMs < PATIENCE_MS; waitedMs += POLL_MS) yield await sleep(POLL_MS);
}
