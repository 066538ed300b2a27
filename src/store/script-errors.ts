import type { Script } from '#lua';
import { TurnmillError } from '../core/errors.js';
import { batchIdOf, FORMAT } from './schema/index.js';

/** What Redis answers when it cannot take a command now, but may later. */
const PASSING = /\b(OOM|READONLY|MISCONF|NOREPLICAS|LOADING|BUSY|MASTERDOWN|CLUSTERDOWN|TRYAGAIN|NOPERM|ACL)\b/;

/** Whether an error comes from the script itself, so that sending it again would not help. */
export function isScriptFault(message: string): boolean {
  return /user_script|(running|compiling) script/.test(message) && !isPassing(message);
}

export const isPassing = (message: string): boolean => PASSING.test(message);

/** Puts the file and its own line in place of each line of the linked script. */
export function located(message: string, { starts }: Script): string {
  return message.replace(/@?user_script:(\d+)/g, (_, number: string) => {
    const [start, file] = starts.findLast(([line]) => line <= Number(number)) as Script['starts'][number];
    return `${file}:${Number(number) - start + 1}`;
  });
}

export function beingRestored(batchKey: string): TurnmillError {
  return new TurnmillError(
    'conflict',
    `Batch ${batchIdOf(batchKey)} is being restored. Wait for turnmill archive restore to finish, or run that again.`,
  );
}

export function otherFormat(format: number): TurnmillError {
  const wayOut = format > FORMAT ? 'Upgrade Turnmill.' : 'Start this process again, which upgrades the data.';
  const problem = `Redis holds data in format ${format}, and this Turnmill reads format ${FORMAT}.`;
  return new TurnmillError('invalid_config', `${problem} ${wayOut}`);
}

export function redisFull(): TurnmillError {
  const wayOut = 'Raise maxmemory, set an archive, or make room with turnmill batches delete or runs delete.';
  return new TurnmillError('redis_full', `Redis is too full to take new work. ${wayOut} turnmill doctor says more.`);
}
