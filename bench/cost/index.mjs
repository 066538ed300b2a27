// What one workload costs on each system, by the scripted model's own count of tokens.
import { join } from 'node:path';
import { interleave, printTable, verdict } from '../measure.mjs';

const SYSTEMS = {
  'SDK tool runner, no caching': 'runner',
  'SDK tool runner, caching': 'cachingRunner',
  Turnmill: 'turnmill',
  'Turnmill, economy': 'economy',
};

export async function cost() {
  const script = join(import.meta.dirname, 'run.mjs');
  const cases = Object.entries(SYSTEMS).map(([name, system]) => ({ name, args: [script, system] }));
  // Counts of tokens hardly vary, so one round is enough.
  const figures = await interleave(cases, 1);
  printTable(
    ['cost', 'USD', 'requests', 'Message Batches', 'cache hits, %'],
    figures.map(({ name, usd, requests, batches, hitRate }) => [name, usd, requests, batches, hitRate * 100]),
  );
  console.log('Prices and cache hits are simulated. In a real Message Batch, cache hits are best effort.');
  const [plain, caching, turnmill, economy] = figures;
  const share = (part, whole) => `${((100 * part.usd) / whole.usd).toFixed(1)}%`;
  return [
    verdict(
      turnmill.usd <= plain.usd / 3,
      `Turnmill costs ${share(turnmill, plain)} of the runner without caching (target: a third)`,
    ),
    verdict(
      economy.usd <= caching.usd * 0.65,
      `Economy costs ${share(economy, caching)} of the runner with caching (target: 65%)`,
    ),
    verdict(
      [turnmill, economy].every(({ usd, reportedUsd }) => Math.abs(usd - reportedUsd) < 1e-6),
      'Turnmill reports the cost that the model counted',
    ),
  ].every(Boolean);
}
