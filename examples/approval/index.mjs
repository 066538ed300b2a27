// A large refund waits for a person.
//   npm run build && node examples/approval/index.mjs
import { defineAgent, defineTool } from 'turnmill';
import { toolUse } from 'turnmill/testing';
import { z } from 'zod';
import { withAgent } from '../with-agent.mjs';

const refund = defineTool({
  name: 'refund',
  description: 'Refunds an amount, in dollars, to the customer.',
  input: z.object({ usd: z.number() }),
  needsApproval: ({ usd }) => usd > 100,
  run: ({ usd }) => `Refunded $${usd}.`,
});
const agent = defineAgent({ name: 'support', model: 'claude-sonnet-5-5', tools: [refund] });
const script = [toolUse('refund', { usd: 250 }), ({ results }) => results[0].text];

await withAgent(agent, script, async (mill) => {
  const run = await mill.submit('support', 'Refund me $250.');
  for await (const event of run.events()) {
    if (event.type !== 'approval') continue;
    console.log(`Approving ${event.tool} ${JSON.stringify(event.input)}`);
    await run.approve(event.callId, { by: 'ada' });
  }
  console.log((await run.result()).text);
});
