import { APIConnectionError, APIConnectionTimeoutError } from '@anthropic-ai/sdk';
import { expect, test } from 'vitest';
import { fault, toolUse } from '../../src/testing/index.js';
import { collect, start } from './support.js';

const calling = ['Checking.', toolUse('weather', { city: 'Tokyo' })];

test.each([
  [fault.overloaded(), { status: 529, type: 'overloaded_error' }],
  [fault.error(402), { status: 402, type: 'billing_error' }],
  [fault.error(503), { status: 503, type: 'api_error' }],
  [fault.error(429, { errorCode: 'spent', message: 'No more' }), { errorCode: 'spent', apiMessage: 'No more' }],
  [fault.streamError(), { status: 529, type: 'overloaded_error' }],
])('an error reaches the SDK in its own terms: %#', async (step, expected) => {
  const { create, model } = await start([step]);
  await expect(create()).rejects.toMatchObject(expected);
  expect(model.refusals).toEqual([]);
});

test('a rate limit says how long to wait, and is counted', async () => {
  const { create, model } = await start([fault.rateLimited({ retryAfterMs: 1500, headers: { 'x-note': 'hi' } })]);
  const { headers } = await create().catch((error) => error);
  expect(Object.fromEntries(headers)).toMatchObject({ 'retry-after': '2', 'retry-after-ms': '1500', 'x-note': 'hi' });
  expect(model.stats.rateLimited).toBe(1);
});

test('a stream error comes after one delta', async () => {
  const { events } = await start([fault.streamError('api_error')]);
  const seen = [];
  await expect(collect(events(), seen)).rejects.toMatchObject({ status: undefined, type: 'api_error' });
  expect(seen.map((event) => event.type)).toEqual(['message_start', 'content_block_start', 'content_block_delta']);
});

test('a dropped reply is a connection error, and is not recorded as a reply', async () => {
  const { create, events, model } = await start([fault.drop(calling)]);
  await expect(collect(events())).rejects.toBeInstanceOf(APIConnectionError);
  await expect(create()).rejects.toBeInstanceOf(APIConnectionError);
  expect(model.requests[0]).toMatchObject({ status: 200, error: 'Scripted drop' });
  expect(model.requests[0].reply).toBeUndefined();
});

test.each([
  [calling, { type: 'content_block_start', content_block: { name: 'weather', input: {} } }],
  ['Only some text', { type: 'content_block_delta' }],
])('a truncated stream closes cleanly before its end: %#', async (step, last) => {
  const { create, events } = await start([fault.truncate(step)]);
  expect((await collect(events())).at(-1)).toMatchObject(last);
  await expect(create()).rejects.toThrow(/JSON/);
});

test('a silent stream stays open until the model closes', async () => {
  const { create, events, model } = await start([fault.silent()]);
  await expect(create({}, { timeout: 100 })).rejects.toBeInstanceOf(APIConnectionTimeoutError);
  const iterator = (await events())[Symbol.asyncIterator]();
  expect((await iterator.next()).value.type).toBe('message_start');
  await model.close();
  await expect(iterator.next()).rejects.toBeInstanceOf(APIConnectionError);
});

test.each([
  [true, /^event: message_start\n.*\n\n(event: ping\n.*\n\n){3,}$/],
  [false, /^ {3,}$/],
])('pings keep coming (stream: %s)', async (stream, pattern) => {
  const { create } = await start([fault.pings()]);
  let received = '';
  for await (const chunk of (await create({ stream }).asResponse()).body) {
    received += Buffer.from(chunk).toString();
    if (pattern.test(received)) break;
  }
  expect(received).toMatch(pattern);
});

test('cut input streams the partial JSON and stops at max_tokens', async () => {
  const { create, events } = await start([fault.cutInput('remove', '{"path": "/tmp/a')]);
  const seen = await collect(events());
  expect(seen.map((event) => event.delta?.partial_json ?? '').join('')).toBe('{"path": "/tmp/a');
  expect(seen.at(-2)).toMatchObject({ delta: { stop_reason: 'max_tokens' }, usage: { output_tokens: 1000 } });
  expect(await create()).toMatchObject({ stop_reason: 'max_tokens', content: [{ name: 'remove', input: {} }] });
});

test('only a reply can be interrupted', () => {
  expect(() => fault.drop(fault.overloaded())).toThrow(/Only a reply/);
});
