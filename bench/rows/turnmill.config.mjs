import { defineAgent, defineConfig } from 'turnmill';
import { calculator } from 'turnmill/tools';

export default defineConfig({
  agents: [defineAgent({ name: 'bench', model: 'claude-sonnet-5-5', tools: [calculator] })],
});
