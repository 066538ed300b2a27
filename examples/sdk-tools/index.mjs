// A tool that was written for the SDK's tool runner, with a limit across the fleet.
//   npm run build && node examples/sdk-tools/index.mjs
import { betaZodTool } from '@anthropic-ai/sdk/helpers/beta/zod';
import { defineAgent, withOptions } from 'turnmill';
import { toolUse } from 'turnmill/testing';
import { z } from 'zod';
import { withAgent } from '../with-agent.mjs';

const weather = betaZodTool({
  name: 'get_weather',
  description: 'Current weather for one city.',
  inputSchema: z.object({ city: z.string() }),
  run: ({ city }) => `It is sunny in ${city}.`,
});
const tools = [withOptions(weather, { idempotent: true, concurrency: 4 })];
const agent = defineAgent({ name: 'travel', model: 'claude-sonnet-5-5', tools });
const script = [toolUse('get_weather', { city: 'Tokyo' }), ({ results }) => results[0].text];

await withAgent(agent, script, async (mill) => {
  const run = await mill.submit('travel', 'Weather in Tokyo?');
  console.log((await run.result()).text);
});
