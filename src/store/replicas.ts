import { Cluster, type Redis } from 'ioredis';
import type { Connection } from './connection.js';

const WAIT_MS = 2000;

async function masterOf(connection: Connection, prefix: string): Promise<Redis | undefined> {
  if (!(connection instanceof Cluster)) return connection;
  const [address] = connection.slots[await connection.cluster('KEYSLOT', prefix)] ?? [];
  return connection.nodes('master').find(({ options }) => `${options.host}:${options.port}` === address);
}

/** Runs a write, and fails unless enough replicas confirm it. */
export async function replicated<T>(
  connection: Connection,
  prefix: string,
  replicas: number,
  write: () => Promise<T>,
): Promise<T> {
  const master = await masterOf(connection, prefix);
  const link = master?.stream;
  const reply = await write();
  const confirmed = (await master?.wait(replicas, WAIT_MS)) ?? 0;
  // WAIT speaks only for writes on its own link. On a new one it would confirm a write that a failover has lost.
  if (confirmed >= replicas && master?.stream === link) return reply;
  throw new Error(`${confirmed} of the ${replicas} replicas that waitForReplicas asks for confirmed the write`);
}
