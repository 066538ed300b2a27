import { defineAgent, defineConfig, defineTool } from 'turnmill';
import { z } from 'zod';

export const params = { model: 'claude-sonnet-5-5', system: 'Follow the support handbook. '.repeat(150) };
export const lookUp = { name: 'look_up', description: 'Looks a ticket up.', run: () => 'A record. '.repeat(60) };

export default defineConfig({
  agents: [defineAgent({ name: 'bench', ...params, tools: [defineTool({ ...lookUp, input: z.object({}) })] })],
});
