import { Queue } from 'bullmq';
import { onTestFinished } from 'vitest';
import { toolUse } from '../../src/testing/index.js';
import { rawRedis } from './fleet.js';
import { startProxy } from './proxy.mjs';
import { startRedis } from './redis.js';

/** A script that makes one reply's calls, and then answers with their results, one a line. */
export const callThenEcho = (...names) => [
  ({ prompt }) => (names.length > 0 ? names : prompt.split(' ')).map((name, index) => toolUse(name, { index })),
  ({ results }) => results.map(({ text }) => text).join('\n'),
];

/** A tool's `run` that notes each call, and ignores its signal until `open` is called. */
export function gate() {
  let open: (value?: unknown) => void;
  const opened = new Promise((resolve) => {
    open = resolve;
  });
  const calls = [];
  const run = (_, context) => calls.push(context) && opened.then(() => 'opened');
  return { calls, run, open };
}

/** One of a fleet's queues, through BullMQ's own API. */
export function queueOf({ redis, namespace }, name) {
  const queue = new Queue(name, { connection: rawRedis(redis), prefix: `turnmill:{${namespace}}:q` });
  onTestFinished(() => queue.close());
  return queue;
}

/** A server that a test may break, with a link to it that can fail and a connection that goes around the link. */
export async function ownRedis(args = []) {
  const server = await startRedis({ args });
  const link = await startProxy(server.port);
  onTestFinished(async () => {
    link.close();
    await server.stop();
  });
  return { server, link, admin: rawRedis(server.url) };
}

/** The name and the whole content of every key in a namespace. */
export async function dump(redis, namespace) {
  const readers = {
    hash: ['HGETALL'],
    list: ['LRANGE', 0, -1],
    set: ['SMEMBERS'],
    zset: ['ZRANGE', 0, -1],
    string: ['GET'],
    stream: ['XRANGE', '-', '+'],
  };
  const contents = {};
  for (const key of await redis.keys(`turnmill:{${namespace}}:*`)) {
    const [command, ...args] = readers[await redis.type(key)] ?? [];
    if (command) contents[key.slice(key.indexOf('}') + 2)] = await redis.call(command, key, ...args);
  }
  return contents;
}

export const times = (count, make) => Promise.all(Array.from({ length: count }, (_, index) => make(index)));
