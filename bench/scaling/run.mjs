// Usage: node run.mjs <workers>. Measures that many tool worker processes once, and prints one JSON line.
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { connect, startWorker } from 'turnmill';
import { startScriptedModel, toolUse } from 'turnmill/testing';
import { start, startRedis } from '../servers.mjs';
import base, { SLOTS } from './turnmill.config.mjs';

const COMMAND = join(import.meta.dirname, '../../dist/cli/main.js');
const CONFIG = join(import.meta.dirname, 'turnmill.config.mjs');
const CALLS_IN_A_RUN = 20;
/** The work grows with the fleet, so that every measurement takes about as long. */
const RUNS_FOR_A_WORKER = 10;

async function startToolWorker({ host, port }) {
  const args = [COMMAND, 'worker', '--config', CONFIG, '--tools', 'wait', '--slots', SLOTS];
  const env = { ...process.env, REDIS_URL: `redis://${host}:${port}`, LOG_LEVEL: 'info' };
  const { stderr } = start(process.execPath, args, { env, stdio: ['ignore', 'ignore', 'pipe'] });
  for await (const line of createInterface(stderr)) if (line.includes('Worker ready')) return stderr.resume();
  throw new Error('A worker did not start');
}

const workers = Number(process.argv[2]);
const pids = new Set();
const model = await startScriptedModel({
  record: false,
  script: [
    () => Array.from({ length: CALLS_IN_A_RUN }, () => toolUse('wait', {})),
    ({ results }) => {
      for (const { text } of results) pids.add(Number(text));
      return 'Done';
    },
  ],
});
const config = { ...base, redis: await startRedis(), anthropic: model.clientOptions };
await Promise.all(Array.from({ length: workers }, () => startToolWorker(config.redis)));
await startWorker(config, { coordinator: true });
const mill = await connect(config);

async function callsPerSecond(runs) {
  const started = performance.now();
  const results = await Promise.all(
    Array.from({ length: runs }, async () => (await mill.submit('bench', 'Go.')).result()),
  );
  const bad = results.find(({ status, toolErrors }) => status !== 'succeeded' || toolErrors > 0);
  if (bad) throw new Error(`A run gave ${JSON.stringify(bad)}`);
  return (runs * CALLS_IN_A_RUN * 1000) / (performance.now() - started);
}

await callsPerSecond(workers);
const figures = { callsPerSecond: await callsPerSecond(workers * RUNS_FOR_A_WORKER) };
if (pids.size !== workers) throw new Error(`${pids.size} of ${workers} workers ran calls`);
console.log(JSON.stringify(figures));
process.exit(0);
