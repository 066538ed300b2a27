import { pino } from 'pino';
import { createLogger, type Logger } from '../telemetry/logger.js';
import { scrub } from '../telemetry/secrets.js';
import { note } from './terminal.js';

/** Unless LOG_LEVEL asks for the log itself, a person sees its warnings in words, and not once for every row. */
export function createNoteLogger(): Logger {
  if (process.env.LOG_LEVEL) return createLogger();
  let last = '';
  const write = (line: string): void => {
    const { msg, reason, err } = JSON.parse(line);
    const text = scrub([...new Set([msg, reason ?? err?.message])].filter(Boolean).join(': '));
    if (text !== last) note(text, 'yellow');
    last = text;
  };
  return pino({ level: 'warn' }, { write });
}
