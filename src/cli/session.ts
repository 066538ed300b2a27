import { type Config, resolveConfig } from '../config/config.js';
import { findConfig, loadConfig, loadEnvFile } from '../config/load.js';
import { TurnmillError } from '../core/errors.js';
import { connect } from '../local/open.js';
import type { Mill } from '../producer/mill.js';
import { createLogger } from '../telemetry/logger.js';

export interface GlobalOptions {
  config?: string;
  json?: boolean;
}

export interface SubmitOptions extends GlobalOptions {
  agent?: string;
  work?: boolean;
  detach?: boolean;
}

/** Where no config is needed and none is found, the environment says where Redis is. */
export async function readConfig(
  options: GlobalOptions,
  needs: 'agents' | 'redis',
  logLevel = 'warn',
): Promise<Config> {
  loadEnvFile();
  const path = findConfig(options.config);
  if (!path && needs === 'agents') {
    throw new TurnmillError(
      'invalid_config',
      'There is no turnmill.config.ts here. Run turnmill init, or pass --config.',
    );
  }
  const config = path ? await loadConfig(path) : { agents: [] };
  resolveConfig(config);
  return { logger: createLogger(logLevel), ...config };
}

/** With a Redis configured a command only submits and watches, so that a laptop never takes production jobs by accident. */
export function worksHere(config: Partial<Config>, { work, detach }: SubmitOptions): boolean {
  return !detach && (work === true || !(config.redis ?? process.env.REDIS_URL));
}

export async function readSubmitConfig(
  options: SubmitOptions,
): Promise<{ config: Config; agent: string; works: boolean }> {
  loadEnvFile();
  const config = await readConfig(options, options.agent && !worksHere({}, options) ? 'redis' : 'agents');
  const names = config.agents.map((agent) => agent.name);
  const agent = options.agent ?? (names.length === 1 ? names[0] : undefined);
  if (!agent) throw new TurnmillError('invalid_input', `Choose an agent with --agent: ${names.join(', ')}.`);
  return { config, agent, works: worksHere(config, options) };
}

export async function withMill<T>(config: Config, use: (mill: Mill) => Promise<T>): Promise<T> {
  const mill = await connect(config);
  try {
    return await use(mill);
  } finally {
    await mill.close();
  }
}

/** The signal aborts at the first Ctrl-C or SIGTERM. Later ones call `insist`. */
export function onInterrupt(insist: () => void): AbortSignal {
  const controller = new AbortController();
  const interrupt = (): void => (controller.signal.aborted ? insist() : controller.abort());
  for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, interrupt);
  return controller.signal;
}
