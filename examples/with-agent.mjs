import { randomUUID } from 'node:crypto';
import { connect, startWorker } from 'turnmill';
import { startScriptedModel } from 'turnmill/testing';

/** Gives `use` a client, with a worker behind it. The model follows `script`, unless --live asks for Claude. */
export async function withAgent(agent, script, use) {
  const model = process.argv.includes('--live') ? undefined : await startScriptedModel({ script });
  if (model) console.error('This uses the scripted model. For Claude, add --live.');
  process.env.LOG_LEVEL ??= 'warn';
  const config = { agents: [agent], namespace: `example-${randomUUID().slice(0, 8)}`, anthropic: model?.clientOptions };
  const worker = await startWorker(config);
  const mill = await connect(config);
  try {
    await use(mill);
  } finally {
    await Promise.all([mill.close(), worker.close()]);
    await model?.close();
  }
}
