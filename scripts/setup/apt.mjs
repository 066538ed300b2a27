import { isatty } from 'node:tty';
import { runStep } from './process.mjs';

const sudo = () => (process.getuid() === 0 ? [] : ['sudo', ...(isatty(0) ? [] : ['--non-interactive'])]);

export const asRoot = (...words) => runStep(...sudo(), ...words);

export function installWithApt(name) {
  if (sudo().length > 0 && !asRoot('true')) return;
  // One broken source fails the update, and the package may well come from another.
  asRoot('apt-get', 'update', '-qq');
  asRoot('env', 'DEBIAN_FRONTEND=noninteractive', 'apt-get', 'install', '-qq', '--no-install-recommends', name);
}
