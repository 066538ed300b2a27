import { destination, type Logger, pino } from 'pino';
import { scrub } from './secrets.js';

export type { Logger };

/** JSON lines on stderr, with every secret that this process knows of taken out. */
export function createLogger(defaultLevel = 'info'): Logger {
  const level = process.env.LOG_LEVEL?.toLowerCase() || defaultLevel;
  return pino({ level, name: 'turnmill', hooks: { streamWrite: scrub } }, destination({ dest: 2, sync: true }));
}
