import { defineConfig } from 'vitest/config';

if (!process.env.ANTHROPIC_API_KEY) {
  console.error('This check calls the real API, and spends at most $0.05. Set ANTHROPIC_API_KEY to run it.');
  process.exit(2);
}
process.env.LOG_LEVEL ||= 'warn';

export default defineConfig({
  test: {
    include: ['test/live/*.live.ts'],
    globalSetup: 'test/support/global-setup.ts',
    testTimeout: 180_000,
    bail: 1,
  },
});
