import type { TestProject } from 'vitest/node';
import { hasRedisBinary, startRedis, type TestRedis } from './redis-server.js';

const REDIS_IMAGE = 'redis:7-alpine';
const REDIS_PORT = 6379;

export default async function startSharedRedis(project: TestProject): Promise<() => Promise<void>> {
  const redis = hasRedisBinary ? await startRedis({ args: ['--appendonly', 'no'] }) : await startRedisContainer();
  project.provide('redisUrl', redis.url);
  return redis.stop;
}

async function startRedisContainer(): Promise<Pick<TestRedis, 'url' | 'stop'>> {
  const { GenericContainer, Wait } = await import('testcontainers');
  try {
    const container = await new GenericContainer(REDIS_IMAGE)
      .withExposedPorts(REDIS_PORT)
      .withWaitStrategy(Wait.forLogMessage('Ready to accept connections'))
      .start();
    return {
      url: `redis://${container.getHost()}:${container.getMappedPort(REDIS_PORT)}`,
      stop: async () => void (await container.stop()),
    };
  } catch (cause) {
    throw new Error(
      'The tests need Redis, but PATH has no redis-server or valkey-server and Docker could not start one. ' +
        'Run them with `npm test`, which installs it.',
      { cause },
    );
  }
}
