import { describe, expect, test } from 'vitest';
import { fault, raw, reply, thinking, toolUse } from '../../src/testing/index.js';
import { assistant, collect, result, start, text, user, weatherTool } from './support.js';

describe.each(['create', 'stream'])('through %s', (way) => {
  test('concurrent conversations each get the whole script, with their own call ids', async () => {
    const session = await start([
      [thinking('Look it up.'), 'Checking.', toolUse('weather', { city: 'Tokyo' })],
      ({ prompt, turn, results }) => `${prompt} ${turn} ${results[0].name} ${results[0].text} ${results[0].isError}`,
    ]);
    const converse = async (prompt) => {
      const first = await session[way]({ messages: [user(prompt)] });
      const { id } = first.content[2];
      const second = await session[way]({ messages: [user(prompt), assistant(first.content), user([result(id)])] });
      return { id, seen: [first.stop_reason, second.stop_reason, second.content[0].text] };
    };
    const [a, b] = await Promise.all([converse('a'), converse('b')]);
    expect(a.seen).toEqual(['tool_use', 'end_turn', 'a 1 weather Sunny false']);
    expect(b.seen).toEqual(['tool_use', 'end_turn', 'b 1 weather Sunny false']);
    expect(a.id).not.toBe(b.id);
    expect(session.model.refusals).toEqual([]);
  });

  test('every kind of block, stop reason and message field arrives as scripted', async () => {
    const content = [
      { type: 'thinking', thinking: '', signature: 'given' },
      { ...text('日本 🌧🌧🌧🌧'), citations: [{ type: 'char_location', cited_text: 'rain' }] },
      { type: 'compaction', content: 'Summary', encrypted_content: 'opaque' },
      { type: 'hologram', frames: [] },
      { type: 'server_tool_use', id: 'srvtoolu_1', name: 'web_search', input: { query: 'rain' } },
      toolUse('now', {}, 'toolu_1'),
    ];
    const fields = { stop_details: { type: 'new' }, usage: { output_tokens: 5000 } };
    const session = await start([reply(content, { stopReason: 'new_reason', container: 'container_1', ...fields })]);
    const message = await session[way]();
    expect(message.content).toEqual(content);
    expect(message).toMatchObject({ stop_reason: 'new_reason', container: { id: 'container_1' }, ...fields });
  });
});

test('text and input come in several whole deltas, and the container at the end', async () => {
  const step = reply([thinking('Hm.'), '🌧'.repeat(5), toolUse('weather', { city: 'Tokyo' })], { container: 'c' });
  const events = await collect((await start([step], { chunkDelayMs: 1 })).events());
  const deltas = (type) => events.filter((event) => event.delta?.type === type).map((event) => event.delta);
  expect(deltas('text_delta').map((delta) => delta.text)).toEqual(['🌧🌧', '🌧🌧', '🌧']);
  expect(deltas('input_json_delta').length).toBeGreaterThan(2);
  expect(deltas('signature_delta')).toHaveLength(1);
  expect(events[0].message.container).toBeNull();
  expect(events.at(-2).delta.container.id).toBe('c');
});

test('attempt counts the times that one conversation was asked', async () => {
  const { create } = await start(({ attempt }) =>
    attempt < 3 ? fault.rateLimited({ retryAfterMs: 1 }) : `${attempt}`,
  );
  expect((await create({}, { maxRetries: 2 })).content).toEqual([text('3')]);
  await expect(create({ messages: [user('Another')] })).rejects.toMatchObject({ status: 429 });
});

test.each([
  [[], /script ran out: it has 0 step/],
  [() => Promise.reject(new Error('oops')), /script threw at turn 0: Error: oops/],
  [() => undefined, /returned no step/],
  [[fault.expired()], /only for requests in a Message Batch/],
])('a broken script is a 400 that says so, and no refusal: %#', async (script, message) => {
  const { create, model } = await start(script);
  await expect(create()).rejects.toMatchObject({ status: 400, message: expect.stringMatching(message) });
  expect(model.refusals).toEqual([]);
});

test('requests are recorded in order with their outcomes', async () => {
  const { create, model } = await start(['Hi'], { latencyMs: 1 });
  const message = await create();
  await create({ top_k: 1 }).catch(() => {});
  expect(model.requests).toMatchObject([
    { status: 200, reply: message, at: expect.any(Number), headers: { accept: 'application/json' } },
    { status: 400, body: { top_k: 1 }, error: model.refusals[0] },
  ]);
});

test('record: false keeps refusals and totals but no requests', async () => {
  const { create, model } = await start(['Hi'], { record: false });
  const { usage } = await create();
  await create({ top_k: 1 }).catch(() => {});
  expect(model.requests).toEqual([]);
  expect(model.refusals).toHaveLength(1);
  expect(model.stats).toMatchObject({
    requests: 2,
    live: { inputTokens: usage.input_tokens, outputTokens: usage.output_tokens },
  });
});

test('raw sends a body as it is', async () => {
  const sse = 'event: message_stop\ndata: {"type":"message_stop"   }\n\n';
  const { create, events } = await start(({ body }) => raw(body.stream ? { sse } : { status: 418, json: { a: 1 } }));
  expect(await (await events().asResponse()).text()).toBe(sse);
  await expect(create()).rejects.toMatchObject({ status: 418, error: { a: 1 } });
});

test("the SDK's own tool runner completes a loop", async () => {
  const { client, model } = await start([toolUse('weather'), ({ results }) => results[0].text]);
  const tools = [{ ...weatherTool, parse: (input) => input, run: () => 'Rain' }];
  const request = { model: 'claude-sonnet-5-5', max_tokens: 100, messages: [user('Hi')], tools, thread: false };
  expect((await client.beta.messages.toolRunner(request)).content).toEqual([text('Rain')]);
  expect(model.refusals).toEqual([]);
});
