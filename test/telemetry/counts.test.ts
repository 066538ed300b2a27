import { expect, onTestFinished, test } from 'vitest';
import { Store } from '../../src/store/store.js';
import { Counts, quantileOf } from '../../src/telemetry/counts.js';
import { createLogger } from '../../src/telemetry/logger.js';
import { Stats } from '../../src/telemetry/stats.js';
import { newNamespace } from '../support/fleet.js';
import { redisUrl } from '../support/redis.js';

function quantilesOf(durations) {
  const stats = new Stats();
  for (const ms of durations) stats.time('toolMs work', ms);
  const histogram = Counts.parse(
    Object.entries(stats.take() ?? {})
      .flat()
      .map(String),
  ).histogram('toolMs', 'work');
  return [0.5, 0.95].map((share) => quantileOf(histogram, share));
}

test('quantiles are exact for durations that are spread evenly, and stop at the last bound', () => {
  expect(quantilesOf(Array.from({ length: 1000 }, (_, index) => index + 1))).toEqual([500, 950]);
  expect(quantilesOf([1e7])).toEqual([600_000, 600_000]);
  expect(quantilesOf([])).toEqual([null, null]);
});

test('counts that are sent twice are added once, whatever the name of the model', async () => {
  const store = await Store.open({ redis: redisUrl(), namespace: newNamespace() }, createLogger(), 'client');
  onTestFinished(() => store.close());
  const fields = { 'requests my model ok': 2, 'costUsd my model': 0.25 };
  for (const token of ['a:1', 'a:1', 'b:1', 'a:2']) await store.call('addStats', { token, fields });

  const counts = Counts.parse((await store.call('readStats', {})).flat());
  expect([counts.total('requests', 'my model', 'ok'), counts.total('costUsd', 'my model')]).toEqual([6, 0.75]);
});
