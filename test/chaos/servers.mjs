import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import { createJiti } from 'jiti';
import { findRedisBinary } from '../../dist/local/redis-binary.js';
import { startProxy } from '../support/proxy.mjs';

const { freePort, startRedis } = await createJiti(import.meta.url).import('../support/redis-server.ts');
const HOST = '127.0.0.1';

export async function until(what, check, timeoutMs = 60_000) {
  for (const deadline = Date.now() + timeoutMs; !(await check()); await sleep(20)) {
    if (Date.now() > deadline) throw new Error(`Gave up waiting for ${what}.`);
  }
}

const adminOf = (port) =>
  new Redis(port, HOST, { maxRetriesPerRequest: null, retryStrategy: () => 50 }).on('error', () => {});

async function startNode(closers) {
  const args = ['--appendfsync', 'always', '--repl-diskless-sync-delay', '0'];
  const server = await startRedis({ args });
  const node = { server, proxy: await startProxy(server.port), admin: adminOf(server.port) };
  closers.push(server.stop, node.proxy.close, () => node.admin.disconnect());
  return node;
}

/** One server. Like the set below, it gives its `master` and the `settings` that reach it through a proxy. */
export async function startSingle(_dir, closers) {
  const master = await startNode(closers);
  return { master, settings: { redis: master.proxy.url } };
}

/** A master, two replicas and a Sentinel. */
export async function startSentinelSet(dir, closers) {
  const nodes = await Promise.all([0, 1, 2].map(() => startNode(closers)));
  const follow = (node) => node.admin.replicaof(HOST, set.master.server.port);
  const port = await freePort();
  const natMap = Object.fromEntries(
    nodes.map(({ server, proxy }) => [`${HOST}:${server.port}`, { host: HOST, port: proxy.port }]),
  );
  const set = {
    master: nodes[0],
    settings: { redis: { sentinels: [{ host: HOST, port }], name: 'chaos', natMap }, waitForReplicas: 1 },
    async failOver() {
      await until('both replicas', async () => {
        const replicas = await sentinel.call('SENTINEL', 'REPLICAS', 'chaos');
        return replicas.filter((fields) => fields.includes('slave') && fields.includes('ok')).length === 2;
      });
      const old = set.master;
      await old.server.kill();
      await sentinel.call('SENTINEL', 'SET', 'chaos', 'down-after-milliseconds', 500);
      await until('a new master', async () => {
        const [, elected] = await sentinel.call('SENTINEL', 'GET-MASTER-ADDR-BY-NAME', 'chaos');
        set.master = nodes.find(({ server }) => server.port === Number(elected));
        return set.master !== old && /state=online/.test(await set.master.admin.info('replication'));
      });
      await sentinel.call('SENTINEL', 'SET', 'chaos', 'down-after-milliseconds', 60_000);
      await old.server.restart();
      await follow(old);
    },
  };
  await Promise.all(nodes.slice(1).map(follow));
  await until('replication', async () => (await set.master.admin.info('replication')).match(/=online/g)?.length === 2);

  const home = join(dir, 'sentinel');
  mkdirSync(home);
  const lines = [`bind ${HOST}`, `port ${port}`, `sentinel monitor chaos ${HOST} ${set.master.server.port} 1`];
  writeFileSync(join(home, 'sentinel.conf'), [...lines, 'sentinel failover-timeout chaos 3000', ''].join('\n'));
  const child = spawn(findRedisBinary(), ['sentinel.conf', '--sentinel'], { cwd: home, stdio: 'ignore' });
  const sentinel = adminOf(port);
  closers.push(
    () => child.kill('SIGKILL') && once(child, 'exit'),
    () => sentinel.disconnect(),
  );
  await sentinel.ping();
  return set;
}
