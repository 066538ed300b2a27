import { defineAgent, defineConfig, defineTool } from 'turnmill';
import { z } from 'zod';

const look = defineTool({ name: 'look', description: 'Answers at once.', input: z.object({}), run: () => 'Found' });

export default defineConfig({ agents: [defineAgent({ name: 'bench', model: 'claude-sonnet-5', tools: [look] })] });
