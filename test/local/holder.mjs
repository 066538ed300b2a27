// A command that uses a project's private Redis. It acts on each message from its parent and then answers.
import { usePrivateRedis } from '../../dist/local/private-redis.js';

let redis;

process.on('message', async (action) => {
  if (action === 'use') redis = await usePrivateRedis(process.argv[2]);
  else await redis.release();
  process.send(redis.socketPath);
});
process.on('disconnect', () => redis?.release());
process.send('ready');
