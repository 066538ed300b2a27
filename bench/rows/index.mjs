// Large batches through the command: submitting, working two turns a row, and exporting.
import { join } from 'node:path';
import { interleave, printTable, verdict } from '../measure.mjs';

export async function rows() {
  const script = join(import.meta.dirname, 'run.mjs');
  const figures = await interleave(
    [
      { name: '10,000, JSONL', args: [script, '10000', 'jsonl'] },
      { name: '100,000, JSONL', args: [script, '100000', 'jsonl'] },
      { name: '100,000, CSV', args: [script, '100000', 'csv', 'submit-only'] },
    ],
    1,
  );
  const fields = ['name', 'submitSeconds', 'submitMegabytes', 'msPerRow', 'exportSeconds', 'redisBytesPerRow'];
  printTable(
    ['rows', 'submit, s', 'submitter, MB', 'work, ms a row', 'export, s', 'Redis, bytes a row'],
    figures.map((each) => fields.map((field) => each[field] ?? '')),
  );
  const [small, large] = figures;
  const isQuick = figures.every(({ submitSeconds, submitMegabytes }) => submitSeconds < 10 && submitMegabytes < 250);
  const growth = large.msPerRow / small.msPerRow;
  return [
    verdict(isQuick, '100,000 rows are submitted in under 10 s and 250 MB'),
    verdict(growth < 1.15, `A row takes ${growth.toFixed(2)} times as long in the larger batch (target: flat)`),
  ].every(Boolean);
}
