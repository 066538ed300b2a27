import { APIConnectionError } from '@anthropic-ai/sdk';
import { describe, expect, test, vi } from 'vitest';
import { fault } from '../../src/testing/index.js';
import { cached, collect, params, result, start, tokensOfText, user } from './support.js';

const row = (id, fields = {}) => ({ custom_id: id, params: params({ messages: [user(id)], ...fields }) });

describe.each(['stable', 'beta'])('%s Message Batches', (path) => {
  async function startBatches(script, options) {
    const { client, model } = await start(script, { batches: options });
    const batches = (path === 'beta' ? client.beta : client).messages.batches;
    const resultsOf = async (id) => {
      await vi.waitUntil(async () => (await batches.retrieve(id)).processing_status === 'ended', { timeout: 30_000 });
      return collect(batches.results(id));
    };
    return { batches, model, resultsOf, submit: (...requests) => batches.create({ requests }) };
  }

  test('each request goes through the rules and the script, and results come out of order', async () => {
    const steps = { good: 'Fine', failing: fault.overloaded(), late: fault.expired(), cut: fault.drop() };
    const { batches, model, resultsOf, submit } = await startBatches(({ prompt }) => steps[prompt]);
    const invalid = [row('orphan', { messages: [user([result('a')])] }), row('streamed', { stream: true })];
    const batch = await submit(...Object.keys(steps).map((id) => row(id)), ...invalid);
    expect(batch).toMatchObject({
      processing_status: 'in_progress',
      results_url: null,
      request_counts: { processing: 6 },
    });
    const errored = (type) => ({ type: 'errored', error: { type: 'error', error: { type } } });
    expect(await resultsOf(batch.id)).toMatchObject([
      { custom_id: 'streamed', result: errored('invalid_request_error') },
      { custom_id: 'orphan', result: errored('invalid_request_error') },
      { custom_id: 'cut', result: errored('api_error') },
      { custom_id: 'late', result: { type: 'expired' } },
      { custom_id: 'failing', result: errored('overloaded_error') },
      { custom_id: 'good', result: { message: { content: [{ text: 'Fine' }], usage: { service_tier: 'batch' } } } },
    ]);
    const { request_counts: counts } = await batches.retrieve(batch.id);
    expect(counts).toEqual({ processing: 0, succeeded: 1, errored: 4, expired: 1, canceled: 0 });
    expect(model.refusals).toHaveLength(2);
    expect(model.requests.map((request) => request.batchId)).toEqual(Array(6).fill(batch.id));
  });

  test('usage is cached as usual and totalled apart', async () => {
    const { model, resultsOf, submit } = await startBatches(['Fine']);
    const system = [cached(tokensOfText(1000))];
    await resultsOf((await submit(row('a', { system }), row('b', { system }))).id);
    expect(model.stats.batch.cacheReadTokens).toBeGreaterThan(1000);
    expect(model.stats.batch.cacheWriteTokens).toBe(model.stats.batch.cacheReadTokens);
    expect(model.stats.live.outputTokens).toBe(0);
  });

  test('cancelling ends a batch early, free of charge', async () => {
    const { batches, model, resultsOf, submit } = await startBatches(['Fine'], { delayMs: 3_600_000 });
    const { id } = await submit(row('a'));
    expect((await batches.cancel(id)).processing_status).toBe('canceling');
    expect(await resultsOf(id)).toEqual([{ custom_id: 'a', result: { type: 'canceled' } }]);
    expect(model.stats.batch.inputTokens).toBe(0);
  });

  test('lists newest first, in pages, in both directions', async () => {
    const { batches, submit } = await startBatches(['Fine']);
    const ids = [];
    for (let count = 0; count < 5; count++) ids.unshift((await submit(row('a'))).id);
    const listed = async (query) => (await collect(batches.list(query))).map((batch) => batch.id);
    expect(await listed({ limit: 2 })).toEqual(ids);
    expect(await listed({ limit: 2, before_id: ids[3] })).toEqual([ids[1], ids[2], ids[0]]);
    await expect(batches.retrieve('msgbatch_none')).rejects.toMatchObject({ status: 404 });
  });

  test('a batch whose response is dropped exists and runs all the same', async () => {
    const onCreate = vi.fn(async () => 'drop');
    const { model, resultsOf, submit } = await startBatches(['Fine'], { onCreate });
    await expect(submit(row('a'))).rejects.toBeInstanceOf(APIConnectionError);
    expect(onCreate.mock.calls).toEqual([[model.batches[0]]]);
    expect(await resultsOf(model.batches[0].id)).toMatchObject([{ result: { type: 'succeeded' } }]);
  });

  test.each([
    ['no requests', [], 400],
    ['a repeated id', [row('a'), row('a')], 400],
    ['an id with a colon', [row('a:1')], 400],
    ['an id of 65 letters', [row('a'.repeat(65))], 400],
    ['too many requests', [row('a'), row('b'), row('c')], 400],
    ['too many bytes', [row('a', { system: tokensOfText(500) })], 413],
  ])('refuses %s', async (_, requests, status) => {
    const { model, submit } = await startBatches(['Fine'], { maxRequests: 2, maxBytes: 1000 });
    await expect(submit(...requests)).rejects.toMatchObject({ status });
    expect([model.batches.length, model.refusals.length]).toEqual([0, 1]);
  });
});
