import { setTimeout as sleep } from 'node:timers/promises';
import { defineAgent, defineConfig, defineTool } from 'turnmill';
import { z } from 'zod';

export const SLOTS = 20;
export const TOOL_MS = 200;

const wait = defineTool({
  name: 'wait',
  description: 'Waits, as a call to a slow service does.',
  input: z.object({}),
  run: () => sleep(TOOL_MS, process.pid),
});

export default defineConfig({ agents: [defineAgent({ name: 'bench', model: 'claude-sonnet-5', tools: [wait] })] });
