// The answer is JSON that passed a schema. One that fails is sent back for correction.
//   npm run build && node examples/typed-output/index.mjs
import { defineAgent } from 'turnmill';
import { z } from 'zod';
import { withAgent } from '../with-agent.mjs';

const output = z.object({ stars: z.int().min(1).max(5) });
const agent = defineAgent({ name: 'rate', model: 'claude-sonnet-5-5', output });

await withAgent(agent, ['{"stars":10}', '{"stars":5}'], async (mill) => {
  const run = await mill.submit('rate', 'Rate this review: "Ten out of ten!"');
  const { output, turns } = await run.result();
  console.log(`${output.stars} stars, in ${turns} turns`);
});
