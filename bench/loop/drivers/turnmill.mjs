// Turnmill through its public API, with its defaults. STREAM=1 streams, and RUN_IN moves the tools.
import { connect, defineAgent, defineConfig, defineTool, startWorker } from 'turnmill';
import { z } from 'zod';
import { redisBytes, startRedis } from '../../servers.mjs';
import { clientOptions, params, runTool, tools } from '../agent.mjs';

export async function start() {
  const input = z.object({ bytes: z.number(), ms: z.number() });
  const agent = defineAgent({
    name: 'bench',
    model: params.model,
    maxTokens: params.max_tokens,
    maxTurns: 1000,
    // The other systems send results whole.
    maxResultChars: 1_000_000,
    stream: process.env.STREAM === '1',
    tools: tools.map(({ name, description }) =>
      defineTool({ name, description, input, runIn: process.env.RUN_IN, run: (input) => runTool({ input }) }),
    ),
  });
  const config = defineConfig({ agents: [agent], redis: await startRedis(), anthropic: clientOptions });
  await startWorker(config, { guardProcess: false });
  const mill = await connect(config);
  return {
    run: async (id, prompt) => (await (await mill.submit('bench', prompt, { id })).result()).text,
    storedBytes: () => redisBytes(config.redis),
  };
}
