// A tool hands its work to an outside system, which answers later.
//   npm run build && node examples/deferred/index.mjs
import { EventEmitter } from 'node:events';
import { defer, defineAgent, defineTool } from 'turnmill';
import { toolUse } from 'turnmill/testing';
import { z } from 'zod';
import { withAgent } from '../with-agent.mjs';

const signingService = new EventEmitter();

const sign = defineTool({
  name: 'get_signature',
  description: 'Sends the contract to a person, and says whether they signed it.',
  input: z.object({ name: z.string() }),
  run({ name }, { token }) {
    setTimeout(() => signingService.emit('webhook', { name, token }), 200);
    return defer({ timeoutMs: 3_600_000 });
  },
});
const agent = defineAgent({ name: 'contracts', model: 'claude-sonnet-5-5', tools: [sign] });
const script = [toolUse('get_signature', { name: 'Ada' }), ({ results }) => results[0].text];

await withAgent(agent, script, async (mill) => {
  signingService.on('webhook', ({ name, token }) => mill.complete(token, { result: `${name} has signed.` }));
  const run = await mill.submit('contracts', "Get Ada's signature.");
  console.log((await run.result()).text);
});
