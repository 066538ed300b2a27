// Usage: node soak.mjs <minutes>. Keeps a mixed load going, and prints the memory of each minute as one JSON line.
import { setTimeout as sleep } from 'node:timers/promises';
import { startScriptedModel, toolUse } from 'turnmill/testing';
import { startFleet } from './fleet.mjs';

const RUNS_A_SECOND = 20;
const calls = [toolUse('look_up', {}), toolUse('fail', {}), toolUse('hang', {}), toolUse('helper', { task: 'Help' })];
const script = ({ prompt, turn }) => (prompt !== 'Help' && turn === 0 ? calls : 'Done.');
const { mill, memory } = await startFleet(await startScriptedModel({ script, record: false }), {
  RETENTION_SECONDS: '30',
});
let runs = 0;

async function converse(number) {
  const run = await mill.submit('bench', `Order ${number}`, {
    group: `tenant-${number % 50}`,
    tags: [`order:${number}`],
  });
  if (number % 10 === 0) return run.cancel();
  for await (const event of (await run.send('More')).events()) {
    if (event.type === 'end' && event.result.status !== 'succeeded') throw new Error(event.result.error.message);
  }
}

setInterval(() => converse(runs++), 1000 / RUNS_A_SECOND);
const minutes = [];
while (minutes.length < Number(process.argv[2])) {
  await sleep(60_000);
  minutes.push({ runs, ...(await memory()) });
}
console.log(JSON.stringify(minutes));
process.exit(0);
