// An agent hands tasks to another, each in a run of its own.
//   npm run build && node examples/sub-agents/index.mjs
import { defineAgent } from 'turnmill';
import { toolUse } from 'turnmill/testing';
import { withAgent } from '../with-agent.mjs';

const poet = defineAgent({ name: 'poet', description: 'Writes one line of verse.', model: 'claude-haiku-4-5' });
const editor = defineAgent({ name: 'editor', model: 'claude-sonnet-5-5', tools: [poet], maxCostUsd: 1 });
const script = [
  ({ body, prompt }) =>
    body.tools ? ['rain', 'snow'].map((task) => toolUse('poet', { task })) : `Softly falls the ${prompt}.`,
  ({ results }) => results.map(({ text }) => text).join(' '),
];

await withAgent(editor, script, async (mill) => {
  const run = await mill.submit('editor', 'Have the poet write a line on rain, and one on snow.');
  const { text, costUsd } = await run.result();
  console.log(`${text}\nWith its ${(await run.details()).children.length} sub-agents it cost $${costUsd}.`);
});
