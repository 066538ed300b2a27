import { messageOf } from '../core/errors.js';
import type { Logger } from '../telemetry/logger.js';

/**
 * Node ends the process for a promise that a tool forgot or an exception in its timer, and every other call would end
 * with it. Gives the function that lifts the guard.
 */
export function guardProcess(log: Logger): () => void {
  const report = (error: unknown): void => {
    log.error({ err: error }, `An error escaped its caller, and the worker goes on: ${messageOf(error)}`);
  };
  process.on('unhandledRejection', report).on('uncaughtException', report);
  return () => process.off('unhandledRejection', report).off('uncaughtException', report);
}
