// Times commands from cold, in a new project, and prints the medians as one JSON line.
import { once } from 'node:events';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { startScriptedModel, toolUse } from 'turnmill/testing';
import { median } from '../measure.mjs';
import { COMMAND, dir, start } from '../servers.mjs';

const model = await startScriptedModel({ script: [toolUse('get_order', { id: 'A-1' }), 'It has shipped.'] });
const env = { ...process.env, ANTHROPIC_BASE_URL: model.url, ANTHROPIC_API_KEY: 'bench' };

async function time(...args) {
  rmSync(join(dir, '.turnmill'), { recursive: true, force: true });
  const started = performance.now();
  const [status] = await once(start(process.execPath, [COMMAND, ...args], { env }), 'exit');
  if (status !== 0) throw new Error(`turnmill ${args.join(' ')} exited with ${status}`);
  return performance.now() - started;
}

await time('init');
const samples = [];
while (samples.length < 7) samples.push([await time('--help'), await time('run', 'Has order A-1 shipped?')]);
console.log(
  JSON.stringify({ helpMs: median(samples.map(([help]) => help)), runMs: median(samples.map(([, run]) => run)) }),
);
process.exit(0);
