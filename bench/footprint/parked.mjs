// Parks 100,000 runs on deferred calls, and prints the memory at 10,000 and at the end as one JSON line.
import { setTimeout as sleep } from 'node:timers/promises';
import { startScriptedModel, toolUse } from 'turnmill/testing';
import { startFleet } from './fleet.mjs';

const model = await startScriptedModel({ script: [toolUse('hand_over', {})], record: false });
const { mill, memory } = await startFleet(model);
let submitted = 0;
let last;

async function parkUpTo(count) {
  while (submitted < count) {
    last = (await Promise.all(Array.from({ length: 500 }, () => mill.submit('bench', `Order ${submitted++}`)))).at(-1);
  }
  const isBusy = async (status) => (await mill.runs.list({ status, limit: 1 })).length > 0;
  while ((await isBusy('queued')) || (await isBusy('running'))) await sleep(200);
  return memory();
}

const few = await parkUpTo(10_000);
const many = await parkUpTo(100_000);
const { messages, waiting } = await last.details();
if (waiting?.code !== 'deferred') throw new Error('The runs are not parked.');
const bytesPerRun = ((many.redis - few.redis) * 2 ** 20) / 90_000 - JSON.stringify(messages).length;
console.log(JSON.stringify({ few, many, bytesPerRun }));
process.exit(0);
