import { existsSync } from 'node:fs';
import { Redis } from 'ioredis';
import { describe, expect, it, onTestFinished } from 'vitest';
import { hasRedisBinary, redisUrl, startRedis } from './redis.js';

async function send(url: string, command: string, ...args: string[]) {
  const client = new Redis(url);
  return client.call(command, ...args).finally(() => client.disconnect());
}

it('shares a real server', async () => {
  expect(await send(redisUrl(), 'ping')).toBe('PONG');
});

it("hides the developer's settings", () => {
  expect(Object.keys(process.env).filter((name) => /^(ANTHROPIC_|TURNMILL_|REDIS_URL)/.test(name))).toEqual([]);
});

describe.skipIf(!hasRedisBinary)('a server of its own', () => {
  it('keeps its port and data across a SIGKILL, and leaves nothing when stopped', async () => {
    const redis = await startRedis();
    onTestFinished(redis.stop);
    await send(redis.url, 'set', 'key', 'kept');
    const killedPid = redis.pid;

    await redis.kill();
    expect(() => process.kill(killedPid, 0)).toThrow('ESRCH');
    await redis.restart();
    expect(await send(redis.url, 'get', 'key')).toBe('kept');

    await redis.stop();
    expect(existsSync(redis.dir)).toBe(false);
  });

  it('says why it did not start', async () => {
    await expect(startRedis({ args: ['--no-such-option', '1'] })).rejects.toThrow('no-such-option');
  });
});
