// A tool_result must carry the id of the tool_use that it answers. This needs no Redis and no API key:
//   npm run build && node examples/wrong-id/index.mjs
import Anthropic from '@anthropic-ai/sdk';
import { startScriptedModel, toolUse } from 'turnmill/testing';

const model = await startScriptedModel({
  script: [toolUse('get_weather', { city: 'Tokyo' }), ({ results }) => `In Tokyo it is ${results[0].text}.`],
});
const client = new Anthropic(model.clientOptions);

const question = { role: 'user', content: 'Weather in Tokyo?' };
const request = {
  model: 'claude-sonnet-5-5',
  max_tokens: 1024,
  tools: [{ name: 'get_weather', input_schema: { type: 'object', properties: { city: { type: 'string' } } } }],
};

const reply = await client.messages.create({ ...request, messages: [question] });
const call = reply.content.find((block) => block.type === 'tool_use');
console.log(`The model calls ${call.name} with id ${call.id}`);

for (const id of ['toolu_wrong', call.id]) {
  console.log(`\nAnswering with tool_use_id ${id}`);
  const messages = [
    question,
    { role: 'assistant', content: reply.content },
    { role: 'user', content: [{ type: 'tool_result', tool_use_id: id, content: '18°C and sunny' }] },
  ];
  try {
    const answer = await client.messages.create({ ...request, messages });
    console.log(`200 ${answer.content[0].text}`);
  } catch (error) {
    if (!(error instanceof Anthropic.BadRequestError)) throw error;
    console.log(`${error.status} ${error.apiMessage}`);
  }
}

await model.close();
