import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm } from 'node:fs/promises';
import { type AddressInfo, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { findRedisBinary } from '../../src/local/redis-binary.js';

export interface RedisOptions {
  /** More server arguments. They override the defaults, as in `['--appendonly', 'no']`. */
  args?: string[];
  port?: number;
  binary?: string;
}

export interface TestRedis {
  readonly url: string;
  readonly port: number;
  readonly dir: string;
  /** Of the latest start. */
  readonly pid: number;
  /** SIGKILL, resolving once the process is gone. */
  kill(): Promise<void>;
  /** Starts again on the same port and data, after a SIGKILL if it still runs. */
  restart(): Promise<void>;
  /** Ends the server and deletes its data. */
  stop(): Promise<void>;
}

const HOST = '127.0.0.1';
const defaultBinary = findRedisBinary();

export const hasRedisBinary = defaultBinary !== undefined;

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, HOST);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  return port;
}

/** A server of the caller's own, append-only unless `args` says otherwise. */
export async function startRedis(options: RedisOptions = {}): Promise<TestRedis> {
  const { args = [], binary = defaultBinary } = options;
  if (!binary) throw new Error('No redis-server or valkey-server on PATH. Guard this test with `hasRedisBinary`.');
  const port = options.port ?? (await freePort());
  const dir = await mkdtemp(join(tmpdir(), 'turnmill-test-redis-'));
  const defaults = ['--bind', HOST, '--port', String(port), '--dir', dir, '--save', '', '--appendonly', 'yes'];
  const start = (): Promise<ChildProcess> => launch(binary, [...defaults, ...args]);
  const removeData = (): Promise<void> => rm(dir, { recursive: true, force: true, maxRetries: 3 });

  let server: ChildProcess;
  try {
    server = await start();
  } catch (error) {
    await removeData();
    const portWasTakenMeanwhile = options.port === undefined && /already in use/i.test(String(error));
    if (portWasTakenMeanwhile) return startRedis(options);
    throw error;
  }

  return {
    url: `redis://${HOST}:${port}`,
    port,
    dir,
    get pid() {
      return server.pid as number;
    },
    kill: () => kill(server),
    async restart() {
      await kill(server);
      server = await start();
    },
    async stop() {
      await kill(server);
      await removeData();
    },
  };
}

/** Readiness is read from the server's own log, so it holds with passwords and cannot be another server's answer. */
function launch(binary: string, args: string[]): Promise<ChildProcess> {
  const server = spawn(binary, args, { stdio: 'pipe' });
  const killWithThisProcess = (): void => void server.kill('SIGKILL');
  process.once('exit', killWithThisProcess);
  server.once('close', () => process.off('exit', killWithThisProcess));

  return new Promise((resolve, reject) => {
    let log = '';
    const read = (chunk: Buffer): void => {
      log = (log + chunk).slice(-4000);
      if (/ready to accept connections/i.test(log)) resolve(server);
    };
    server.stdout.on('data', read);
    server.stderr.on('data', read);
    server.once('error', reject);
    server.once('close', () => reject(new Error(`${binary} did not start:\n${log}`)));
  });
}

async function kill(server: ChildProcess): Promise<void> {
  if (server.exitCode !== null || server.signalCode !== null) return;
  server.kill('SIGKILL');
  await once(server, 'exit');
}
