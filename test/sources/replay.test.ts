import { expect, test } from 'vitest';
import { reply, thinking, toolUse } from '../../src/testing/index.js';
import { startFleet, tool } from '../support/fleet.js';

const text = (words) => ({ type: 'text', text: words });
const paused = (content) => reply(content, { stopReason: 'pause_turn' });
const server = (name) => ({ type: 'server_tool_use', id: 'srvtoolu_1', name, input: {} });
const mcp = { type: 'mcp_tool_use', id: 'mcptoolu_1', name: 'find', server_name: 'docs', input: {} };
const programmatic = { ...toolUse('work', {}), caller: { type: 'code_execution_20260120', tool_id: 'srvtoolu_1' } };
const tools = [tool('work', () => 'Ok.')];

test.each([
  ['a paused search', paused([thinking('Hm.'), server('web_search')]), 'web_search_tool_result'],
  ['a tool search beside a call', [server('tool_search_tool_bm25'), toolUse('work', {})], 'tool_search_tool_result'],
  ["a connector's call", paused([mcp]), 'mcp_tool_result'],
  ['running code', reply([server('code_execution'), programmatic], { container: 'box' }), 'code_execution_tool_result'],
])('a conversation that stopped at %s goes on, and closes it once', async (_, first, type) => {
  const script = ({ turn }) => (turn === 0 ? first : [thinking('So.'), 'Done.']);
  const { mill, model } = await startFleet({ script, agent: { tools, maxTurns: 1 } });
  const run = await mill.submit('agent', 'Go.');
  expect((await run.result()).error.code).toBe('max_turns');
  for (const words of ['Never mind.', 'Thanks.']) {
    expect(await (await run.send(words)).result()).toMatchObject({ error: null, text: 'Done.' });
  }
  const blocks = model.requests[2].body.messages.flatMap(({ content }) => content);
  expect(blocks.filter((block) => block.type === type)).toHaveLength(1);
});

test.each([
  ['ends in whitespace', paused('Looking. \n'), ['Looking.']],
  ['ends in thinking', paused(['Looking. ', thinking('Hm.')]), ['Looking.']],
  ['has a blank block', paused(['One.', '\n\n', 'Two.']), ['One.', 'Two.']],
  ['has a lone surrogate', paused('Half \ud83d.'), ['Half \ufffd.']],
  ['has empty text in its thinking', [thinking('A'), text(''), thinking('B'), toolUse('work', {})], [' ']],
])('a reply that %s goes back in a form that the API takes, the same each time', async (_, first, texts) => {
  const script = [first, [thinking('So.'), toolUse('work', {})], 'Done.'];
  const { ask, model } = await startFleet({ script, agent: { tools } });
  expect(await ask()).toMatchObject({ error: null, turns: 3 });
  const [sent, again] = model.requests.slice(1).map(({ body }) => body.messages[1].content);
  expect(sent.flatMap((block) => block.text ?? [])).toEqual(texts);
  expect(again).toEqual(sent);
});

test.each([
  ['too many', ['5m', '5m', '5m', '5m', '5m']],
  ['out of order', ['5m', '1h']],
])('cache marks that become %s as messages are sent give way', async (_, ttls) => {
  const { mill, model } = await startFleet({ script: () => 'Done.' });
  const [first, ...later] = ttls.map((ttl) => [{ ...text('Go.'), cache_control: { type: 'ephemeral', ttl } }]);
  let run = await mill.submit('agent', first);
  for (const message of later) run = await run.send(message);
  expect((await run.result()).error).toBeNull();
  expect(model.requests.at(-1).body.cache_control).toEqual({ type: 'ephemeral' });
});
