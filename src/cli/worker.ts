import { once } from 'node:events';
import { startWorker } from '../local/open.js';
import { serveHealth } from '../workers/health-server.js';
import type { Worker } from '../workers/worker.js';
import { EXIT } from './exit.js';
import { type GlobalOptions, onInterrupt, readConfig } from './session.js';

interface WorkerFlags extends GlobalOptions {
  coordinator?: boolean;
  tools?: string[] | true;
  slots?: number;
  grace?: number;
  healthPort?: number;
  healthHost: string;
}

export async function worker(flags: WorkerFlags): Promise<number> {
  const { coordinator, tools, slots, grace, healthPort, healthHost } = flags;
  const config = await readConfig(flags, 'agents', 'info');
  let started: Worker | undefined;
  const starting = { ok: false, problems: ['It is starting.'] };
  if (healthPort) await serveHealth(() => started?.health() ?? starting, healthPort, healthHost);

  started = await startWorker(config, { coordinator, tools, slots, graceMs: grace && grace * 1000 });
  const signal = onInterrupt(() => started.close({ graceMs: 0 }));
  config.logger?.info(started.serves, 'Worker ready');
  await once(signal, 'abort');
  config.logger?.info('Worker stopping');
  await started.close();
  config.logger?.info('Worker stopped');
  return EXIT.succeeded;
}
