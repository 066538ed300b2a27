import { destination, type Logger, pino, stdSerializers } from 'pino';
import { stringify } from 'safe-stable-stringify';
import { scrub } from './secrets.js';

export type { Logger };

/** JSON lines on stderr, with every secret that this process knows of taken out. */
export function createLogger(defaultLevel = 'info'): Logger {
  const level = process.env.LOG_LEVEL?.toLowerCase() || defaultLevel;
  return pino({ level, name: 'turnmill', hooks: { streamWrite: scrub } }, destination({ dest: 2, sync: true }));
}

/** A user's logger writes where Turnmill cannot reach, so errors are cleaned before it gets them. */
export function withoutSecrets(logger: Logger): Logger {
  const err = (error: Error): unknown => JSON.parse(scrub(stringify(stdSerializers.err(error)) ?? 'null'));
  return logger.child({}, { serializers: { err } });
}
