// One tool loop on several systems, interleaved, and measured from outside by the model.
import { join } from 'node:path';
import { interleave, printTable, verdict } from '../measure.mjs';

const SYSTEMS = {
  'Textbook BullMQ': ['bullmq-await'],
  'Textbook BullMQ, tool concurrency 16': ['bullmq-await', { TOOL_CONCURRENCY: '16' }],
  Turnmill: ['turnmill'],
  'Turnmill, streaming': ['turnmill', { STREAM: '1' }],
  "Turnmill, runIn: 'coordinator'": ['turnmill', { RUN_IN: 'coordinator' }],
  'SDK tool runner (not durable)': ['sdk'],
};
const FIGURES = {
  throughput: { field: 'callsPerSecond', unit: 'calls/s', higherIsBetter: true },
  latency: { field: 'gapMs', unit: 'gap p50, ms' },
  long: { field: 'seconds', unit: 's' },
  realistic: { field: 'seconds', unit: 's' },
};

export async function loop(workload) {
  const { field, unit, higherIsBetter } = FIGURES[workload];
  const script = join(import.meta.dirname, 'run.mjs');
  const cases = Object.entries(SYSTEMS).map(([name, [driver, env]]) => ({
    name,
    args: [script, driver, workload],
    env,
  }));
  const medians = await interleave(cases);
  printTable(
    [workload, unit],
    medians.map((figures) => [figures.name, figures[field]]),
  );
  const [plain, tuned, turnmill] = medians.map((figures) => figures[field]);
  const ratio = higherIsBetter ? turnmill / Math.max(plain, tuned) : Math.min(plain, tuned) / turnmill;
  return verdict(
    ratio >= 1,
    `Turnmill is ${ratio.toFixed(2)} times as fast as textbook BullMQ at its best (target: not behind)`,
  );
}
