// One tenant's single run, from submission to result: alone, and behind another tenant's flood.
import { join } from 'node:path';
import { measureOnce, printTable, verdict } from '../measure.mjs';

const FLOOD = 10_000;
const LATENCY_MS = 250;
const TARGET = 1.5;

export async function fairness() {
  const { alone, behind, slowest, waiting } = await measureOnce({
    args: [join(import.meta.dirname, 'run.mjs'), FLOOD, LATENCY_MS],
  });
  printTable(
    [`a run of two ${LATENCY_MS} ms replies`, 'ms'],
    [
      ['alone, median', alone],
      [`behind ${FLOOD} of another group, median`, behind],
      [`the same, slowest (${waiting} still queued at the end)`, slowest],
    ],
  );
  const ratio = behind / alone;
  return verdict(ratio <= TARGET, `Behind the flood a run takes ${ratio.toFixed(2)} times as long (target: ${TARGET})`);
}
