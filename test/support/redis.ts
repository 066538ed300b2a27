import { inject } from 'vitest';

export { freePort, hasRedisBinary, startRedis } from './redis-server.js';

declare module 'vitest' {
  interface ProvidedContext {
    redisUrl: string;
  }
}

/** The server that all test files share. Keep to a namespace of your own, and never flush or reconfigure it. */
export function redisUrl(): string {
  return inject('redisUrl');
}
