// Usage: node run.mjs <flood> <latency in ms>. Measures once, and prints one JSON line.
import { join } from 'node:path';
import { connect } from 'turnmill';
import { startScriptedModel, toolUse } from 'turnmill/testing';
import { median } from '../measure.mjs';
import { COMMAND, start, startRedis } from '../servers.mjs';

const [flood, latencyMs] = process.argv.slice(2).map(Number);
const SAMPLES = 5;
const SUBMITTED_AT_ONCE = 1000;

const model = await startScriptedModel({ record: false, latencyMs, script: [() => toolUse('look', {}), 'Done'] });
const { host, port } = await startRedis();
const redis = `redis://${host}:${port}`;
start(process.execPath, [COMMAND, 'worker', '--config', join(import.meta.dirname, 'turnmill.config.mjs')], {
  env: { ...process.env, REDIS_URL: redis, ANTHROPIC_BASE_URL: model.url, ANTHROPIC_API_KEY: 'scripted-model' },
});
const mill = await connect({ redis });

async function timeRuns(count) {
  const times = [];
  while (times.length < count) {
    const started = performance.now();
    const result = await (await mill.submit('bench', 'Go.', { group: 'small' })).result();
    if (result.status !== 'succeeded' || result.toolErrors > 0) throw new Error(`A run gave ${JSON.stringify(result)}`);
    times.push(performance.now() - started);
  }
  return times;
}

await timeRuns(1);
const alone = await timeRuns(SAMPLES);
for (let sent = 0; sent < flood; sent += SUBMITTED_AT_ONCE) {
  await Promise.all(Array.from({ length: SUBMITTED_AT_ONCE }, () => mill.submit('bench', 'Go.', { group: 'large' })));
}
const behind = await timeRuns(SAMPLES);
const { length: waiting } = await mill.runs.list({ group: 'large', status: 'queued', limit: flood });
if (waiting === 0 || waiting === flood) throw new Error(`The flood was not under way: ${waiting} runs are queued`);
console.log(JSON.stringify({ alone: median(alone), behind: median(behind), slowest: Math.max(...behind), waiting }));
process.exit(0);
