import { type Connection, masterOf } from './connection.js';

const WAIT_MS = 2000;

/** Runs a write, and fails unless enough replicas confirm it. */
export async function replicated<T>(
  connection: Connection,
  prefix: string,
  replicas: number,
  write: () => Promise<T>,
): Promise<T> {
  const master = masterOf(connection, prefix);
  const reply = await write();
  const link = master?.stream;
  const confirmed = (await master?.wait(replicas, WAIT_MS)) ?? 0;
  // WAIT speaks only for writes on its own link. On another it would confirm a write that a failover has lost.
  if (master?.stream !== link || masterOf(connection, prefix) !== master) {
    throw new Error('the connection changed before a replica confirmed the write');
  }
  if (confirmed >= replicas) return reply;
  throw new Error(`${confirmed} of the ${replicas} replicas that waitForReplicas asks for confirmed the write`);
}
