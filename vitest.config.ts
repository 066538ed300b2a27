import { defineConfig } from 'vitest/config';

// No test, nor a process that one starts, may reach a developer's real API key or Redis.
for (const name of Object.keys(process.env)) {
  if (/^(ANTHROPIC_|TURNMILL_|REDIS_URL$)/.test(name)) delete process.env[name];
}
process.env.LOG_LEVEL ||= 'silent';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    maxWorkers: 3,
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
