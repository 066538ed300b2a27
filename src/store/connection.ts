import { Cluster, Redis, type RedisOptions } from 'ioredis';
import { messageOf, TurnmillError } from '../core/errors.js';
import type { RedisSettings } from '../core/services.js';
import { keepSecret, scrub } from '../telemetry/secrets.js';

export type Connection = Redis | Cluster;

const CLIENT_TIMEOUT_MS = 8000;
/** Longer than any blocking read, so only a link that has gone silent trips it. */
const SILENCE_MS = 15_000;

function checkUrl(url: string): void {
  if (url.startsWith('/')) return;
  if (!/^rediss?:\/\//.test(url) || !URL.canParse(url)) {
    const example = 'redis://user:password@host:6379 (rediss:// for TLS), with special characters percent-encoded';
    throw new TurnmillError(
      'invalid_config',
      `REDIS_URL, or the config's redis, is not a Redis URL. Write it as ${example}.`,
    );
  }
}

/** A worker's commands wait for Redis to come back. A client's fail promptly. */
function optionsFor(patient: boolean): RedisOptions {
  return {
    lazyConnect: true,
    maxRetriesPerRequest: patient ? null : 3,
    commandTimeout: patient ? undefined : CLIENT_TIMEOUT_MS,
    connectTimeout: 5000,
    socketTimeout: SILENCE_MS,
    retryStrategy: (tries) => Math.min(50 * 2 ** tries, 500),
    // The master has become a replica.
    reconnectOnError: (error) => error.message.includes('READONLY'),
  };
}

function create(settings: RedisSettings, patient: boolean): Connection {
  const own = optionsFor(patient);
  if (typeof settings === 'string') {
    checkUrl(settings);
    return new Redis(settings, own);
  }
  const { lazyConnect, maxRetriesPerRequest, commandTimeout } = own;
  const fixed = { lazyConnect, maxRetriesPerRequest, commandTimeout };
  if (settings.keyPrefix) throw new TurnmillError('invalid_config', 'redis.keyPrefix is not supported. Use namespace.');
  if (!('cluster' in settings)) return new Redis({ ...own, failoverDetector: true, ...settings, ...fixed });
  const { cluster, ...options } = settings;
  const { retryStrategy: _nodesDoNotRetry, ...nodeOptions } = own;
  const redisOptions = { ...nodeOptions, ...options.redisOptions, ...fixed };
  return new Cluster(cluster, { ...options, lazyConnect: true, redisOptions });
}

/** Where a connection goes, without its credentials. */
export function addressOf(connection: Connection): string {
  if (connection instanceof Cluster) return 'the Redis Cluster';
  const { path, host, port, sentinels, name } = connection.options;
  return sentinels ? `the Redis master "${name}"` : `Redis at ${path ?? `${host}:${port}`}`;
}

export function unavailable(connection: Connection, cause: unknown, wayOut: string): TurnmillError {
  // The cause itself is left out: the error of a refused login holds the password.
  const reason = scrub(messageOf(cause) || String((cause as { code?: string }).code));
  return new TurnmillError('redis_unavailable', `Cannot use ${addressOf(connection)} (${reason}). ${wayOut}`);
}

export async function openConnection(settings: RedisSettings, patient: boolean): Promise<Connection> {
  const connection = create(settings, patient);
  const options = connection instanceof Cluster ? connection.options.redisOptions : connection.options;
  keepSecret(options?.password);
  keepSecret((options as RedisOptions | undefined)?.sentinelPassword);
  // BullMQ adds listeners for each queue.
  connection.setMaxListeners(0);
  try {
    await new Promise<void>((resolve, reject) => {
      connection.on('error', reject).connect().then(resolve, reject);
      setTimeout(reject, CLIENT_TIMEOUT_MS, new Error('no answer')).unref();
    });
    return connection;
  } catch (error) {
    connection.disconnect();
    throw unavailable(connection, error, "Check that it is running, and check REDIS_URL or the config's redis.");
  }
}
