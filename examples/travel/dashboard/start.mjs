// Starts an example fleet on the scripted model, and the dashboard on it. Arguments go to `turnmill dashboard`.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { connect, defineConfig, startWorker } from 'turnmill';
import { startScriptedModel } from 'turnmill/testing';
import { agents } from './agents.mjs';
import { script } from './script.mjs';
import { sendTraffic } from './traffic.mjs';

// A private Redis in a folder of its own, so that each start is fresh and nothing of the user's is touched.
const folder = mkdtempSync(join(tmpdir(), 'turnmill-example-'));
process.chdir(folder);
Object.assign(process.env, { REDIS_URL: '', NODE_ENV: '' });
process.env.LOG_LEVEL ||= 'error';

const model = await startScriptedModel({ script, record: false, latencyMs: 400, chunkDelayMs: 60 });
const rateLimits = { 'claude-haiku-4-5': { requestsPerMinute: 240 } };
const config = defineConfig({ agents, rateLimits, anthropic: model.clientOptions });
const mill = await connect(config);
const worker = await startWorker(config);
console.log('This is an example fleet on the scripted model, so the replies and costs are simulated. Ctrl-C ends it.');

const command = fileURLToPath(new URL('../../../dist/cli/main.js', import.meta.url));
const args = process.argv.slice(2).filter((arg) => arg !== '--dashboard');
const dashboard = spawn(process.execPath, [command, 'dashboard', ...args], { stdio: 'inherit' });
const ended = new AbortController();
dashboard.on('exit', () => ended.abort());
for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => dashboard.kill());

const [[status]] = await Promise.all([once(dashboard, 'exit'), sendTraffic(mill, ended.signal)]);
await worker.close({ graceMs: 0 });
await Promise.all([mill.close(), model.close()]);
rmSync(folder, { recursive: true, force: true });
process.exitCode = status ?? 0;
