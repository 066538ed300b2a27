import { Cluster } from 'ioredis';
import { TurnmillError } from '../core/errors.js';
import { addressOf, type Connection } from './connection.js';
import { FORMAT } from './records.js';

/** The fields of INFO, from the server that holds the namespace. Empty where INFO is not allowed. */
export async function serverInfo(connection: Connection, prefix: string): Promise<Record<string, string>> {
  const asked =
    connection instanceof Cluster ? connection.eval("return redis.call('INFO')", 1, prefix) : connection.info();
  const text = String(await asked.catch(() => ''));
  return Object.fromEntries([...text.matchAll(/^(\w+):(.*?)\r?$/gm)].map(([, name, value]) => [name, value]));
}

/** Refuses a server that could lose or misread what is stored. Gives a warning where it cannot tell. */
export async function checkServer(connection: Connection, prefix: string): Promise<string | undefined> {
  const [info, format] = await Promise.all([serverInfo(connection, prefix), connection.get(`${prefix}format`)]);
  const refuse = (problem: string): never => {
    throw new TurnmillError('invalid_config', `${addressOf(connection)} ${problem}`);
  };
  if (Number(format) > FORMAT) {
    refuse(`holds data in format ${format}, and this Turnmill reads format ${FORMAT}. Upgrade Turnmill.`);
  }
  if (Number.parseFloat(info.redis_version ?? '') < 6.2) refuse(`is version ${info.redis_version}. Use 6.2 or later.`);
  const policy = info.maxmemory_policy;
  if (policy && policy !== 'noeviction') {
    refuse(`has maxmemory-policy ${policy}, so it could delete runs and locks. Set maxmemory-policy to noeviction.`);
  }
  if (format === null) await connection.setnx(`${prefix}format`, FORMAT);
  return policy ? undefined : 'The eviction policy of Redis cannot be read. Make sure that it is noeviction.';
}
