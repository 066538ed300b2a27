import { defer, defineAgent, defineConfig, defineTool } from 'turnmill';
import { z } from 'zod';

const tool = (name, run, options) =>
  defineTool({ name, description: `The ${name} tool.`, input: z.object({}), run, ...options });
const helper = defineAgent({ name: 'helper', description: 'Helps.', model: 'claude-sonnet-5-5' });

export default defineConfig({
  agents: [
    defineAgent({
      name: 'bench',
      model: 'claude-sonnet-5-5',
      tools: [
        tool('hand_over', () => defer()),
        tool('look_up', () => 'A record. '.repeat(200)),
        tool('fail', () => Promise.reject(new Error('Down'))),
        tool('hang', (_, { signal }) => new Promise((resolve) => signal.addEventListener('abort', resolve)), {
          timeoutMs: 50,
        }),
        helper,
      ],
      onFinish() {},
    }),
  ],
  retentionDays: Number(process.env.RETENTION_SECONDS ?? 3600) / 86_400,
});
