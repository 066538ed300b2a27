import { randomUUID } from 'node:crypto';
import { Redis } from 'ioredis';
import { expect, onTestFinished, vi } from 'vitest';
import { z } from 'zod';
import { connect, defineAgent, defineConfig, defineTool, startWorker } from '../../src/index.js';
import { startScriptedModel } from '../../src/testing/index.js';
import { redisUrl } from './redis.js';

export const MODEL = 'claude-sonnet-5';

export const newNamespace = () => `test-${randomUUID().slice(0, 8)}`;

export const tool = (name, run, options = {}) =>
  defineTool({ name, description: `The ${name} tool.`, input: z.looseObject({}), run, ...options });

export const until = (check) => vi.waitFor(check, { timeout: 45_000, interval: 25 });

export const hang = (_, { signal }) =>
  new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));

/** A scripted model that is closed with the test, and must have refused nothing. */
export async function startModel(script, options = {}) {
  const model = await startScriptedModel({ script, ...options });
  onTestFinished(async () => {
    await model.close();
    expect(model.refusals).toEqual([]);
  });
  return model;
}

/** A connection for looking at Redis from outside. */
export function rawRedis(url = redisUrl()) {
  const redis = new Redis(url).on('error', () => {});
  onTestFinished(() => redis.disconnect());
  return redis;
}

export async function addWorker(config, options = {}) {
  // Unguarded, so that an error which escapes Turnmill fails the test.
  const worker = await startWorker(config, { guardProcess: false, ...options });
  onTestFinished(() => worker.close({ graceMs: 0 }));
  return worker;
}

export async function addClient(config) {
  const mill = await connect(config);
  onTestFinished(() => mill.close());
  return mill;
}

/** A model, a worker (unless `worker` is false) and a client in this process, around one agent named `agent`. */
export async function startFleet({ script, agent = {}, config: extra = {}, model: modelOptions, worker: role = {} }) {
  const model = await startModel(script, modelOptions);
  const config = defineConfig({
    agents: [defineAgent({ name: 'agent', model: MODEL, ...agent })],
    redis: redisUrl(),
    namespace: newNamespace(),
    ...extra,
    anthropic: { ...model.clientOptions, ...extra.anthropic },
  });
  const worker = role === false ? undefined : await addWorker(config, role);
  const mill = await addClient(config);
  const ask = async (input = 'Go.', options = {}) => (await mill.submit('agent', input, options)).result();
  return { model, config, worker, mill, ask };
}

/** The tool results that a request carried. */
export const resultsIn = (request) => request.body.messages.at(-1).content;
