import { expect, onTestFinished } from 'vitest';
import { openConnection } from '../../src/store/connection.js';
import { Inbox } from '../../src/store/inbox.js';
import { HOST, ownRedis, serverTest } from '../redis/support.js';
import { rawRedis, until } from '../support/fleet.js';
import { freePort } from '../support/redis.js';

serverTest("on a Cluster, a subscription's lost link is announced as a gap", async () => {
  // A node also listens 10,000 ports up.
  let port = await freePort();
  while (port > 55_000) port = await freePort();
  const { url } = await ownRedis(['--cluster-enabled', 'yes', '--cluster-announce-ip', HOST], { port });
  const admin = rawRedis(url);
  await admin.cluster('ADDSLOTS', [...Array(16_384).keys()]);
  await until(async () => expect(await admin.cluster('INFO')).toContain('cluster_state:ok'));
  const connection = await openConnection({ cluster: [{ host: HOST, port }] }, true);
  const inbox = new Inbox(connection, '{a}:');
  onTestFinished(() => {
    inbox.close();
    connection.disconnect();
  });
  const [token, heard] = [inbox.token(), []];
  inbox.listen(token, 'run', (kind) => heard.push(kind));
  await inbox.open();

  await admin.client('KILL', 'TYPE', 'pubsub');
  await until(() => expect(heard).toEqual(['gap']));
  inbox.send(token, 'run', 'changed', '');
  await until(() => expect(heard).toEqual(['gap', 'changed']));
});
