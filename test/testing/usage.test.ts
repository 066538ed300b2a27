import { expect, test, vi } from 'vitest';
import { fault } from '../../src/testing/index.js';
import { assistant, cached, start, stopClock, text, tokensOfText, user, weatherTool } from './support.js';

const long = tokensOfText(2000);
const auto = { cache_control: { type: 'ephemeral' } };

async function startCounting(script = () => 'Ok') {
  const { create, model } = await start(script);
  const count = async (fields) => {
    const { usage } = await create(fields);
    return { ...usage, read: usage.cache_read_input_tokens, written: usage.cache_creation_input_tokens };
  };
  return { count, model };
}

test('a token is about four bytes, an image has a ceiling, and output stops at max_tokens', async () => {
  const { count } = await startCounting(() => long);
  const usage = await count({ system: long, max_tokens: 10 });
  expect(usage.input_tokens / 2000).toBeCloseTo(1, 1);
  expect(usage).toMatchObject({ output_tokens: 10, read: 0, written: 0, service_tier: 'standard' });
  const image = { type: 'image', source: { type: 'base64', media_type: 'image/png', data: tokensOfText(100_000) } };
  expect((await count({ messages: [user([image])] })).input_tokens).toBeLessThan(1700);
});

test('top-level cache_control reads the last turn and writes the new one', async () => {
  const { count, model } = await startCounting();
  const first = await count({ ...auto, system: long });
  const second = await count({ ...auto, system: long, messages: [user('Hello'), assistant('Ok'), user('More')] });
  expect(first).toMatchObject({ input_tokens: 0, read: 0 });
  expect(second).toMatchObject({ input_tokens: 0, read: first.written });
  expect(second.written).toBeLessThan(30);
  expect(model.stats.live).toMatchObject({
    cacheReadTokens: second.read,
    cacheWriteTokens: first.written + second.written,
  });
});

test('conversations share a system prompt only when it has its own breakpoint', async () => {
  const { count } = await startCounting();
  const read = async (system, prompt) => (await count({ ...auto, system, messages: [user(prompt)] })).read;
  expect([await read(long, 'a'), await read(long, 'b'), await read([cached(long)], 'c')]).toEqual([0, 0, 0]);
  expect(await read([cached(long)], 'd')).toBeGreaterThan(2000);
});

test.each([
  [19, true],
  [20, false],
])('with %i new blocks, the last write is found: %s', async (blocks, found) => {
  const { count } = await startCounting();
  await count({ ...auto, messages: [user(long)] });
  const { read } = await count({ ...auto, messages: [user([text(long), ...Array(blocks).fill(text('More'))])] });
  expect(read > 0).toBe(found);
});

test.each([
  ['claude-sonnet-5-5', 512],
  ['claude-sonnet-4-6', 1024],
  ['claude-opus-4-7', 2048],
  ['claude-haiku-4-5', 4096],
])('%s caches from %i tokens', async (model, minimum) => {
  const { count } = await startCounting();
  expect((await count({ model, system: [cached(tokensOfText(minimum - 20))] })).written).toBe(0);
  expect((await count({ model, system: [cached(tokensOfText(minimum))] })).written).toBeGreaterThan(minimum);
});

test('an entry lives for its TTL from its last use', async () => {
  const advance = stopClock();
  const { count } = await startCounting();
  const request = { system: [cached(long, '1h'), cached(tokensOfText(1000))] };
  const { written, cache_creation: split } = await count(request);
  expect(split.ephemeral_1h_input_tokens + split.ephemeral_5m_input_tokens).toBe(written);
  const reads = [];
  for (const minutes of [4, 4, 6, 61]) {
    advance(minutes * 60_000);
    reads.push((await count(request)).read);
  }
  expect(reads).toEqual([written, written, split.ephemeral_1h_input_tokens, 0]);
});

test.each([
  ['nothing', {}, 3],
  ['tool_choice', { tool_choice: { type: 'none' } }, 2],
  ['the system prompt', { system: [cached('Other')] }, 1],
  ['a tool', { tools: [weatherTool] }, 0],
  ['the model', { model: 'claude-opus-5-5' }, 0],
])('changing %s leaves the sections before it cached', async (_, change, sections) => {
  const { count } = await startCounting();
  const request = {
    ...auto,
    tools: [{ ...weatherTool, description: long, ...auto }],
    system: [cached(long)],
    messages: [user(long)],
  };
  await count(request);
  expect(Math.round((await count({ ...request, ...change })).read / 2000)).toBe(sections);
});

test('a write cannot be read before its response begins, and an error writes nothing', async () => {
  let asked = 0;
  const { count, model } = await startCounting(async () => {
    if (++asked === 1) return fault.overloaded();
    await vi.waitUntil(() => asked >= 3, { timeout: 30_000 });
    return 'Ok';
  });
  const ask = () => count({ system: [cached(long)] });
  await expect(ask()).rejects.toThrow(/Overloaded/);
  await Promise.all([ask(), ask()]);
  expect(model.stats.live.cacheReadTokens).toBe(0);
  expect((await ask()).read).toBeGreaterThan(2000);
});
