import { isIP } from 'node:net';
import { Cluster, Command, Redis, type RedisOptions } from 'ioredis';
import { messageOf, TurnmillError } from '../core/errors.js';
import type { RedisSettings } from '../core/services.js';
import { keepSecret, scrub } from '../telemetry/secrets.js';

export type Connection = Redis | Cluster;

const CLIENT_TIMEOUT_MS = 8000;
/** Longer than any blocking read, so only a link that has gone silent trips it. */
const SILENCE_MS = 15_000;

/** Errors that trying again will not cure, each with its way out. */
const WAYS_OUT: [RegExp, string][] = [
  [/WRONGPASS|NOAUTH|invalid password/, "Check the user and password in REDIS_URL, or in the config's redis."],
  [
    /NOPERM|ACL failure|can't (run this command|access|publish)/,
    'Give the Redis user the ACL rights in docs/deployment.md.',
  ],
  [/certificate/i, "Check the host's name, and give its CA in NODE_EXTRA_CA_CERTS or the config's redis.tls.ca."],
  [/cluster support disabled/, "It is no Cluster: give the config's redis as a URL."],
];

function isRedisUrl(text: string): boolean {
  try {
    const { pathname, search, hash, username, password } = new URL(text);
    decodeURIComponent(username + password);
    // An "@" after the host means that part of a password has been read as the host, which errors would show.
    return /^rediss?:\/\//.test(text) && /^\/?\d*$/.test(pathname) && !(search + hash).includes('@');
  } catch {
    return false;
  }
}

function checkUrl(url: string): void {
  if (!url.startsWith('/') && !isRedisUrl(url)) {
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

/** Hosted services route by the name in the TLS greeting, and ioredis sends none. */
function withServerName(redis: Redis): Redis {
  const { tls, host, sentinels } = redis.options;
  if (tls && host && !isIP(host) && !sentinels) redis.options.tls = { servername: host, ...(tls as object) };
  return redis;
}

function create(settings: RedisSettings, patient: boolean): Connection {
  const own = optionsFor(patient);
  if (typeof settings === 'string') {
    checkUrl(settings);
    return withServerName(new Redis(settings, own));
  }
  const { lazyConnect, maxRetriesPerRequest, commandTimeout } = own;
  const fixed = { lazyConnect, maxRetriesPerRequest, commandTimeout, enableOfflineQueue: true };
  if (settings.keyPrefix || ('cluster' in settings && settings.redisOptions?.keyPrefix)) {
    throw new TurnmillError('invalid_config', 'redis.keyPrefix is not supported. Use namespace.');
  }
  if (!('cluster' in settings)) {
    return withServerName(new Redis({ ...own, failoverDetector: true, ...settings, ...fixed }));
  }
  const { cluster, ...options } = settings;
  const { retryStrategy: _nodesDoNotRetry, ...nodeOptions } = own;
  const redisOptions = { ...nodeOptions, ...options.redisOptions, ...fixed };
  return new Cluster(cluster, {
    ...options,
    lazyConnect: true,
    enableOfflineQueue: true,
    scaleReads: 'master',
    commandTimeoutIncludesOfflineQueue: true,
    redisOptions,
  });
}

/**
 * Makes a connection's duplicates end with it, for good. BullMQ revives a blocking connection that is closed during an
 * outage, and that would keep the process alive.
 */
function ownDuplicates(connection: Redis): void {
  const [duplicate, disconnect] = [connection.duplicate.bind(connection), connection.disconnect.bind(connection)];
  const live = new Set<Redis>();
  let isClosed = false;
  connection.duplicate = ((...overrides: []) => {
    const copy = duplicate(...overrides);
    const connect = copy.connect.bind(copy);
    copy.connect = async () => {
      if (isClosed) throw new Error('Connection is closed.');
      live.add(copy);
      await connect();
    };
    return copy.on('end', () => live.delete(copy)).on('error', () => {});
  }) as Redis['duplicate'];
  connection.disconnect = (reconnect) => {
    isClosed ||= !reconnect;
    if (isClosed) for (const copy of live) copy.disconnect();
    disconnect(reconnect);
  };
}

/** The connection to the server that holds a namespace, as far as is known. */
export function masterOf(connection: Connection, prefix: string): Redis | undefined {
  if (!(connection instanceof Cluster)) return connection;
  const [address] = connection.slots[new Command('get', [prefix]).getSlot() as number] ?? [];
  return connection.nodes('master').find(({ options }) => `${options.host}:${options.port}` === address);
}

/** Where a connection goes, without its credentials. */
export function addressOf(connection: Connection): string {
  if (connection instanceof Cluster) return 'the Redis Cluster';
  const { path, host, port, sentinels, name } = connection.options;
  return sentinels ? `the Redis master "${name}"` : `Redis at ${path ?? `${host}:${port}`}`;
}

export function unavailable(connection: Connection, cause: unknown, wayOut: string): TurnmillError {
  // The cause itself is left out: the error of a refused login holds the password.
  const error = (cause as { lastNodeError?: unknown } | undefined)?.lastNodeError ?? cause;
  const reason = scrub(messageOf(error) || String((error as { code?: string }).code));
  const advice = WAYS_OUT.find(([pattern]) => pattern.test(reason))?.[1] ?? wayOut;
  return new TurnmillError('redis_unavailable', `Cannot use ${addressOf(connection)} (${reason}). ${advice}`);
}

export async function openConnection(settings: RedisSettings, patient: boolean): Promise<Connection> {
  const connection = create(settings, patient);
  const options = connection instanceof Cluster ? connection.options.redisOptions : connection.options;
  keepSecret(options?.password);
  keepSecret((options as RedisOptions | undefined)?.sentinelPassword);
  // BullMQ adds listeners for each queue.
  connection.setMaxListeners(0);
  ownDuplicates(connection as Redis);
  try {
    await new Promise<void>((resolve, reject) => {
      connection.on('error', reject).connect().then(resolve, reject);
      setTimeout(reject, CLIENT_TIMEOUT_MS, new Error('no answer')).unref();
    });
    return connection;
  } catch (error) {
    connection.disconnect();
    throw unavailable(
      connection,
      error,
      "Check that it is running, and check REDIS_URL or the config's redis (TLS takes rediss://).",
    );
  }
}
