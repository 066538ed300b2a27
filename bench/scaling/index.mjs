// Tool throughput as worker processes are added, from the first submission to the last result.
import { join } from 'node:path';
import { interleave, printTable, verdict } from '../measure.mjs';
import { SLOTS, TOOL_MS } from './turnmill.config.mjs';

const WORKERS = [1, 2, 4];
const TARGET = 3.6;

export async function scaling() {
  const script = join(import.meta.dirname, 'run.mjs');
  const medians = await interleave(WORKERS.map((workers) => ({ name: workers, args: [script, workers] })));
  const rates = medians.map(({ callsPerSecond }) => callsPerSecond);
  printTable(
    [`workers of ${SLOTS} slots, ${TOOL_MS} ms calls`, 'calls/s', 'at most', 'times one'],
    WORKERS.map((workers, index) => [
      workers,
      rates[index],
      (workers * SLOTS * 1000) / TOOL_MS,
      rates[index] / rates[0],
    ]),
  );
  const ratio = rates.at(-1) / rates[0];
  return verdict(ratio >= TARGET, `Four workers run ${ratio.toFixed(2)} times the calls of one (target: ${TARGET})`);
}
