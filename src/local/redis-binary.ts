import { accessSync, constants, statSync } from 'node:fs';
import { delimiter, isAbsolute, join } from 'node:path';

const DEBIAN_COMMAND = 'sudo apt-get install redis-server';
const COMMANDS_BY_PACKAGE_MANAGER = {
  'apt-get': DEBIAN_COMMAND,
  dnf: 'sudo dnf install valkey',
  pacman: 'sudo pacman -S valkey',
  apk: 'sudo apk add redis',
  brew: 'brew install redis',
};

export function findRedisBinary(): string | undefined {
  return findOnPath('redis-server') ?? findOnPath('valkey-server');
}

export function redisInstallCommand(): string {
  if (process.platform === 'darwin') return COMMANDS_BY_PACKAGE_MANAGER.brew;
  return Object.entries(COMMANDS_BY_PACKAGE_MANAGER).find(([manager]) => findOnPath(manager))?.[1] ?? DEBIAN_COMMAND;
}

/** Relative entries are skipped: they name whatever folder one happens to be in. */
function findOnPath(program: string): string | undefined {
  const folders = (process.env.PATH ?? '').split(delimiter).filter(isAbsolute);
  return folders.map((folder) => join(folder, program)).find(isExecutableFile);
}

function isExecutableFile(path: string): boolean {
  try {
    accessSync(path, constants.X_OK);
    return statSync(path).isFile();
  } catch {
    return false;
  }
}
