import { existsSync, readdirSync, readFileSync } from 'node:fs';
import Anthropic from '@anthropic-ai/sdk';
import { expect, test } from 'vitest';
import { ToolError } from '../../src/index.js';
import { raw } from '../../src/testing/index.js';
import { startFleet, startModel } from '../support/fleet.js';

const folder = new URL('../../../shared/recordings/', import.meta.url);
const names = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith('.json')) : [];

if (names.length === 0) {
  console.warn('Skipping recorded API traffic: ../shared/recordings is absent.');
  test.skip('recorded replies go through a fleet unchanged');
}

/** A streamed reply is put together by the SDK, so that the fleet's own reader is not its own judge. */
async function messageOf({ response, sse }) {
  if (!sse) return response;
  const client = new Anthropic((await startModel(() => raw({ sse }))).clientOptions);
  const request = { model: 'any', max_tokens: 1, messages: [{ role: 'user', content: 'Go.' }] };
  return JSON.parse(JSON.stringify(await client.beta.messages.stream(request).finalMessage()));
}

test.each(names)('%s goes through a fleet unchanged, with each call answered', async (name) => {
  const recording = JSON.parse(readFileSync(new URL(name, folder), 'utf8'));
  const exchanges = recording.exchanges.filter(({ status }) => status === 200);
  const replies = await Promise.all(exchanges.map(messageOf));
  const blocks = recording.exchanges.flatMap(({ request }) => request.messages.flatMap(({ content }) => content));
  const run = (_, { toolUse }) => {
    const { content = 'Not recorded', is_error } = blocks.find((block) => block.tool_use_id === toolUse.id) ?? {};
    if (is_error) throw new ToolError(content);
    return content;
  };
  const isServerTool = ({ type }) => /^(web_search|tool_search)/.test(type);
  const tools = exchanges.at(-1).request.tools?.map((tool) => (isServerTool(tool) ? tool : { ...tool, run }));
  const steps = exchanges.map(({ response, sse }) => raw({ json: response, sse }));
  const stream = exchanges[0].sse !== undefined;
  const { model, mill } = await startFleet({
    script: () => steps.shift() ?? 'The recording stops here.',
    agent: { tools, stream },
  });

  // A recording that goes on after an answer is a second run, which opens with the first one's history.
  const entries = [];
  while (steps.length > 0) {
    const submitted = await mill.submit('agent', exchanges.at(-steps.length).request.messages);
    expect(await submitted.result()).toMatchObject({ status: 'succeeded' });
    entries.push(...(await submitted.details()).entries);
  }
  const sent = model.requests.map(({ body }) => body);

  const stored = entries.filter(({ kind }) => kind === 'reply').map(({ content }) => content);
  expect(stored.slice(0, replies.length)).toEqual(replies.map(({ content }) => content));
  for (const [index, { content, stop_reason, container }] of replies.entries()) {
    if (stop_reason === 'end_turn') continue;
    const following = sent[index + 1];
    const [echo, answers] = following.messages.slice(sent[index].messages.length);
    expect(echo).toEqual({ role: 'assistant', content });
    const calls = content.filter(({ type }) => type === 'tool_use');
    expect(answers?.content.map((result) => [result.tool_use_id, result.is_error]) ?? []).toEqual(
      calls.map(({ id }) => [id, blocks.find((block) => block.tool_use_id === id)?.is_error || undefined]),
    );
    if (container) expect(following.container).toBe(container.id);
  }
});
