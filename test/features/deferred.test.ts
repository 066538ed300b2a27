import { expect, test } from 'vitest';
import { defer } from '../../src/index.js';
import { toolUse } from '../../src/testing/index.js';
import { addClient, startFleet, tool, until } from '../support/fleet.js';
import { echo } from './support.js';

async function startDeferring({ timeoutMs, before, ...options } = {}) {
  const tokens = [];
  const run = async (_, { token }) => {
    tokens.push(token);
    await before?.(outsider, token);
    return defer({ timeoutMs });
  };
  const fleet = await startFleet({
    script: [toolUse('sign', {}), echo],
    agent: { tools: [tool('sign', run, options)] },
  });
  const outsider = await addClient({ redis: fleet.config.redis, namespace: fleet.config.namespace });
  return { outsider, tokens, run: await fleet.mill.submit('agent', 'Go.') };
}

const deferred = (run) => until(async () => expect((await run.status()).waiting?.code).toBe('deferred'));

test.each(['queue', 'coordinator'])('a client with no config completes a %s call, once', async (runIn) => {
  const { outsider, tokens, run } = await startDeferring({ runIn });
  await deferred(run);
  const [token] = tokens;
  for (const wrong of ['', 'a.b.c', token.slice(0, -1), `${token}.`, undefined]) {
    await expect(outsider.complete(wrong, { result: 'Wrong' })).rejects.toMatchObject({ code: 'not_found' });
  }
  await expect(outsider.complete(token, 'Signed')).rejects.toMatchObject({ code: 'invalid_input' });
  const both = [{ result: { signed: true } }, { result: { signed: true } }];
  expect((await Promise.all(both.map((outcome) => outsider.complete(token, outcome)))).sort()).toEqual([false, true]);
  expect(await run.result()).toMatchObject({ text: '{"signed":true}', output: null });
  expect(tokens).toHaveLength(1);
});

test.each(['queue', 'coordinator'])('a completion may come before a %s tool has returned', async (runIn) => {
  const { run } = await startDeferring({ runIn, before: (mill, token) => mill.complete(token, { error: 'Declined' }) });
  expect((await run.result()).text).toBe('error: Declined');
});

test('a completion after the timeout changes nothing', async () => {
  const { outsider, tokens, run } = await startDeferring({ timeoutMs: 50 });
  expect((await run.result()).text).toMatch(/^error: .*timed out.*may have taken effect/);
  expect(await outsider.complete(tokens[0], { result: 'Late' })).toBe(false);
});

test('a completion is the output of a tool that ends its run', async () => {
  const { outsider, tokens, run } = await startDeferring({ endsRun: true });
  await deferred(run);
  await outsider.complete(tokens[0], { result: { by: 'Ada' } });
  expect(await run.result()).toMatchObject({ output: { by: 'Ada' }, turns: 1 });
});
