import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished } from 'vitest';
import { connect } from '../../src/index.js';
import { findRedisBinary } from '../../src/local/redis-binary.js';
import { rawRedis, startFleet, until } from '../support/fleet.js';
import { freePort } from '../support/redis.js';
import { addDocumentedUser, expectSurvival, expectWorkingFleet, HOST, ownRedis, serverTest } from './support.js';

const name = 'main';

async function startSentinel(master) {
  const port = await freePort();
  const file = join(master.dir, `sentinel-${port}.conf`);
  const watch = [
    `monitor ${name} ${HOST} ${master.port} 2`,
    `down-after-milliseconds ${name} 1500`,
    `failover-timeout ${name} 3000`,
  ];
  writeFileSync(file, [`bind ${HOST}`, `port ${port}`, ...watch.map((line) => `sentinel ${line}`)].join('\n'));
  const child = spawn(findRedisBinary(), [file, '--sentinel'], { stdio: 'ignore' });
  const exited = once(child, 'exit');
  onTestFinished(async () => void (child.kill('SIGKILL') && (await exited)));
  const admin = rawRedis(`redis://${HOST}:${port}`);
  await until(async () => expect(await admin.info('sentinel')).toContain('slaves=2,sentinels=3'));
  return { host: HOST, port };
}

async function startReplicas(master, count) {
  const replicas = await Promise.all(Array.from({ length: count }, () => ownRedis(['--replicaof', HOST, master.port])));
  const admin = rawRedis(master.url);
  await until(async () => expect((await admin.info('replication')).split('state=online')).toHaveLength(count + 1));
  return replicas;
}

serverTest('a Sentinel failover after SIGKILL loses no run and repeats no side effect', async () => {
  const master = await ownRedis();
  const servers = [master, ...(await startReplicas(master, 2))];
  const [user] = await Promise.all(servers.map(({ url }) => addDocumentedUser(rawRedis(url))));
  const sentinels = await Promise.all([master, master, master].map(startSentinel));
  const redis = { sentinels, name, ...user };

  await expect(connect({ redis: sentinels[0] })).rejects.toThrow('redis: { sentinels:');
  await expect(connect({ redis: { ...redis, name: 'other' } })).rejects.toThrow('"other"');
  await expect(connect({ redis: { ...redis, password: 'wrong' } })).rejects.toThrow('Check the user and password');
  await expectSurvival({ redis }, master);
  await expectWorkingFleet({ redis, waitForReplicas: 1 });
});

serverTest('a submission that no replica has is not acknowledged', async () => {
  const master = await ownRedis();
  const [replica] = await startReplicas(master, 1);
  const config = { redis: master.url, waitForReplicas: 1 };
  const { mill } = await startFleet({ script: [], config, worker: false });
  await mill.submit('agent', 'Replicated.');

  process.kill(replica.pid, 'SIGSTOP');
  await expect(mill.submit('agent', 'Not replicated.')).rejects.toThrow('0 of the 1 replicas');
});
