import { createHash } from 'node:crypto';
import { chmodSync, lstatSync, mkdirSync, realpathSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hasCode } from './system-error.js';

export interface RedisFiles {
  dataDir: string;
  logFile: string;
  pidFile: string;
  socketPath: string;
  lockPath: string;
}

/** Creates the folders of a project's private Redis, and names the files in them. */
export function prepareRedisFiles(projectDir: string): RedisFiles {
  const dataLink = join(projectDir, '.turnmill');
  makeFolder(dataLink);
  const dataDir = realpathSync.native(dataLink);
  makePrivate(dataDir);
  writeFileSync(join(dataDir, '.gitignore'), '*\n');

  // A socket's path is limited to about 100 bytes. TMPDIR may be longer, and differs between one user's shells.
  const socketDir = `/tmp/turnmill-${process.getuid?.()}`;
  makeFolder(socketDir);
  makePrivate(socketDir);
  const name = createHash('sha256').update(dataDir).digest('hex').slice(0, 20);

  return {
    dataDir,
    logFile: join(dataDir, 'redis.log'),
    pidFile: join(dataDir, 'redis.pid'),
    socketPath: join(socketDir, `${name}.sock`),
    lockPath: join(socketDir, `${name}.lock`),
  };
}

/** Not recursive: a project folder that is gone must not come back. */
function makeFolder(path: string): void {
  try {
    mkdirSync(path, { mode: 0o700 });
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error;
  }
}

function makePrivate(folder: string): void {
  const stats = lstatSync(folder);
  if (stats.uid !== process.getuid?.()) {
    throw new Error(`${folder} belongs to another user (uid ${stats.uid}). Run as that user, or have it removed.`);
  }
  if (!stats.isDirectory()) throw new Error(`${folder} is not a folder. Remove it.`);
  chmodSync(folder, 0o700);
}
