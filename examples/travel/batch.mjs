// Runs the example batch with the turnmill command, then prints the answers and one transcript.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { startScriptedModel } from 'turnmill/testing';
import { script } from './script.mjs';

const { live } = parseArgs({ options: { live: { type: 'boolean' } } }).values;
const folder = fileURLToPath(new URL('.', import.meta.url));
const command = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

// The example always uses its own private Redis, and without --live nothing of the user's account.
const inherited = Object.entries(process.env).filter(([name]) => live || !name.startsWith('ANTHROPIC_'));
const env = { ...Object.fromEntries(inherited), REDIS_URL: '', NODE_ENV: '' };
const model = live ? undefined : await startScriptedModel({ script, latencyMs: 250 });
if (model) {
  // A namespace of its own, so that --live never takes up a scripted run.
  Object.assign(env, {
    ANTHROPIC_BASE_URL: model.url,
    ANTHROPIC_API_KEY: 'scripted-model',
    TURNMILL_NAMESPACE: 'scripted',
  });
  console.log('This uses the scripted model, so the replies and costs are simulated. For Claude: npm start -- --live');
}

async function turnmill(...args) {
  console.log(`\n$ turnmill ${args.join(' ')}`);
  const [status] = await once(
    spawn(process.execPath, [command, ...args], { cwd: folder, env, stdio: 'inherit' }),
    'exit',
  );
  return status;
}

process.exitCode = await turnmill('batch', 'prompts.jsonl', '--out', 'results.jsonl', '--fresh', '--force');
await model?.close();
if (process.exitCode <= 1) {
  const results = readFileSync(new URL('results.jsonl', import.meta.url), 'utf8')
    .trim()
    .split('\n')
    .map(JSON.parse);
  console.log('\nThe answers, from examples/travel/results.jsonl:');
  for (const { id, text, error } of results) console.log(`  ${id.padEnd(9)} ${error ? error.message : text}`);
  await turnmill('runs', 'show', results[0].runId);
}
