import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { raw } from '../../src/testing/index.js';
import { start } from './support.js';

const folder = new URL('../../../shared/recordings/', import.meta.url);
const names = existsSync(folder) ? readdirSync(folder).filter((name) => name.endsWith('.json')) : [];

if (names.length === 0) {
  console.warn('Skipping recorded API traffic: ../shared/recordings is absent.');
  test.skip('recorded requests are judged as the API judged them');
}

test.each(names)('%s is judged as the API judged it', async (name) => {
  const { exchanges } = JSON.parse(readFileSync(new URL(name, folder), 'utf8'));
  for (const { request, status, response, sse } of exchanges) {
    const { client, model } = await start(() => (status === 200 ? raw({ json: response, sse }) : 'Accepted'));
    // The recordings are older than the API version that removed `temperature`.
    const answer = await client
      .post('/v1/messages', { body: { ...request, temperature: undefined } })
      .asResponse()
      .catch((error) => error);
    expect(model.refusals).toEqual(status === 200 ? [] : [response.error.message]);
    expect(answer.status).toBe(status);
  }
});
