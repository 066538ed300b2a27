// How close three workers come to a rate limit that they are not told, beside the SDK's tool runner.
import { join } from 'node:path';
import { interleave, printTable, verdict } from '../measure.mjs';

const SYSTEMS = { turnmill: 'Turnmill', sdk: 'SDK tool runner' };

export async function limits() {
  const script = join(import.meta.dirname, 'run.mjs');
  const cases = ['requests', 'input', 'output'].flatMap((limit) =>
    Object.entries(SYSTEMS).map(([system, name]) => ({ name: `${limit}: ${name}`, args: [script, system, limit] })),
  );
  const figures = await interleave(cases, 1);
  printTable(
    ['limit', 's', '% of ideal rate', '% answered 429', 'failed rows'],
    figures.map(({ name, seconds, ofIdeal, throttled, failedRows }) => [name, seconds, ofIdeal, throttled, failedRows]),
  );
  const own = figures.filter(({ name }) => name.endsWith(SYSTEMS.turnmill));
  const met = own.every(({ ofIdeal, throttled, failedRows }) => ofIdeal >= 95 && throttled < 1 && failedRows === 0);
  return verdict(met, 'At least 95% of the ideal rate, under 1% answered 429, and no failed row');
}
