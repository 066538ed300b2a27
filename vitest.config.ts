import { defineConfig } from 'vitest/config';

// No test, nor a process that one starts, may reach a developer's real API key, Redis or AWS account.
for (const name of Object.keys(process.env)) {
  if (/^(ANTHROPIC_|TURNMILL_|AWS_|REDIS_(URL|MAXMEMORY)$)/.test(name)) delete process.env[name];
}
process.env.AWS_EC2_METADATA_DISABLED = 'true';
process.env.LOG_LEVEL ||= 'silent';

export default defineConfig({
  test: {
    include: ['test/**/*.test.ts'],
    globalSetup: 'test/support/global-setup.ts',
    setupFiles: 'test/support/fresh-modules.ts',
    isolate: false,
    maxWorkers: 3,
    testTimeout: 60_000,
    hookTimeout: 60_000,
  },
});
