import { spawn } from 'node:child_process';
import { existsSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { MODEL, newNamespace, until } from './fleet.js';
import { redisUrl } from './redis.js';

const COMMAND = fileURLToPath(new URL('../../dist/cli/main.js', import.meta.url));

/** The text of a config. In `tools`, `tool(name, run, options)` defines one and `effect(text)` logs to effects.log. */
export const configText = ({ tools = '', agent = '', config = '' } = {}) => `
import { appendFileSync, existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { defineAgent, defineConfig, defineTool, RetryLater, ToolError } from 'turnmill';
import { z } from 'zod';
const effect = (text) => appendFileSync('effects.log', text + '\\n');
const tool = (name, run, options) => defineTool({ name, description: 'A tool.', input: z.looseObject({}), run, ...options });
export default defineConfig({
  agents: [defineAgent({ name: 'agent', model: '${MODEL}', tools: [${tools}], ${agent} })],
  recoveryMs: 3000,
  ${config}
});
`;

/** A folder in which real turnmill processes run. With `redis: null` they use the private Redis. */
export function createProject({ model, files = {}, redis = redisUrl(), env: extra = {} }) {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'turnmill-project-')));
  const namespace = newNamespace();
  const env = {
    PATH: process.env.PATH,
    HOME: dir,
    TURNMILL_NAMESPACE: namespace,
    ...(redis && { REDIS_URL: redis }),
    ...(model && { ANTHROPIC_BASE_URL: model.url, ANTHROPIC_API_KEY: model.clientOptions.apiKey }),
    ...extra,
  };
  const processes = [];
  const write = (name, text) => writeFileSync(join(dir, name), text);
  const exists = (name) => existsSync(join(dir, name));
  const read = (name) => readFileSync(join(dir, name), 'utf8');
  const lines = (name) => (exists(name) ? read(name).split('\n').filter(Boolean) : []);

  function start(args, { stdin, env: own } = {}) {
    const child = spawn(process.execPath, [COMMAND, ...args], { cwd: dir, env: { ...env, ...own } });
    const running = {
      child,
      stdout: '',
      stderr: '',
      kill: (signal = 'SIGKILL') => child.kill(signal) && running.ended,
    };
    for (const name of ['stdout', 'stderr']) {
      child[name].setEncoding('utf8').on('data', (text) => {
        running[name] += text;
      });
    }
    child.stdin.on('error', () => {}).end(stdin);
    running.ended = new Promise((resolve) => {
      child.on('close', (status, signal) =>
        resolve({ status, signal, stdout: running.stdout, stderr: running.stderr }),
      );
    });
    processes.push(running);
    return running;
  }

  async function worker(args = [], options = {}) {
    const running = start(['worker', ...args], options);
    await until(() => expect(running.stderr).toContain('Worker ready'));
    return running;
  }

  const run = (args, options) => start(args, options).ended;

  onTestFinished(async () => {
    await Promise.all(processes.map((running) => running.kill()));
    // The last client to leave stops a private Redis that a killed one has left running.
    if (exists('.turnmill')) await run(['runs', 'list']);
    rmSync(dir, { recursive: true, force: true });
  });
  for (const [name, text] of Object.entries(files)) write(name, text);
  return {
    dir,
    client: { redis, namespace },
    start,
    run,
    worker,
    write,
    read,
    exists,
    lines,
    effects: () => lines('effects.log'),
  };
}
