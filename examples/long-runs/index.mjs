// The API clears old results as the history grows. A result that was cut can still be read whole.
//   npm run build && node examples/long-runs/index.mjs
import { defineAgent, defineTool } from 'turnmill';
import { toolUse } from 'turnmill/testing';
import { z } from 'zod';
import { withAgent } from '../with-agent.mjs';

const readLog = defineTool({
  name: 'read_log',
  description: "Gives the whole of the server's log.",
  input: z.object({}),
  run: () => 'All well.\n'.repeat(1000),
});
const agent = defineAgent({
  name: 'operator',
  model: 'claude-sonnet-5-5',
  tools: [readLog],
  contextManagement: 'clear',
  maxResultChars: 500,
});

await withAgent(agent, [toolUse('read_log', {}), 'Nothing is wrong.'], async (mill) => {
  const run = await mill.submit('operator', 'Is anything wrong in the log?');
  for await (const event of run.events()) {
    if (event.type !== 'outcome') continue;
    await run.result();
    console.log(`The whole result has ${(await run.wholeResult(event.callId)).length} characters.`);
  }
  console.log((await run.result()).text);
});
