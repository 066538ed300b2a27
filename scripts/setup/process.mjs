import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { constants } from 'node:os';
import { delimiter, join } from 'node:path';
import { isatty } from 'node:tty';
import { CONDA_REDIS, PACKAGE_BIN, ROOT } from './paths.mjs';

const STDERR = 2;

/** Shown without a stack: its message says what to do. */
export class SetupError extends Error {}

/** Set-up writes to stderr only, leaving stdout to the command that follows. */
export function say(message) {
  console.error(`setup: ${message}`);
}

/** The conda folder goes last, so that the libraries' programs in it, such as openssl, shadow nothing. */
export function extendPath() {
  process.env.PATH = [PACKAGE_BIN, process.env.PATH, join(CONDA_REDIS, 'bin')].filter(Boolean).join(delimiter);
}

export function isOnPath(program) {
  return process.env.PATH.split(delimiter).some((folder) => existsSync(join(folder, program)));
}

/** Shows a step, runs it, and tells whether it succeeded. */
export function runStep(...words) {
  say(`$ ${words.join(' ')}`);
  const [program, ...args] = words;
  return spawnSync(program, args, { cwd: ROOT, stdio: ['inherit', STDERR, STDERR] }).status === 0;
}

/** Each installer is listed under the program that it needs. Tells whether the thing is there in the end. */
export function installWithFirstThatWorks(name, installers, isInstalled) {
  if (isInstalled()) return true;
  for (const [program, install] of Object.entries(installers)) {
    if (!isOnPath(program)) continue;
    say(`There is no ${name} on PATH. Installing it with ${program}.`);
    install();
    if (isInstalled()) return true;
    say(`${program} did not install ${name}.`);
  }
  return false;
}

/** Runs a command in this process's place: it gets the signals, and its end is this process's end. */
export async function handOver(command, args) {
  const child = spawn(command, args, { stdio: 'inherit' });
  // A terminal sends Ctrl-C to the child as well, and a copy would read as a second, impatient Ctrl-C.
  const atTerminal = [0, 1, 2].some(isatty);
  const forward = (signal) => (signal === 'SIGINT' && atTerminal) || child.kill(signal);
  const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'];
  for (const signal of signals) process.on(signal, forward);

  const [status, fatalSignal] = await once(child, 'exit').catch((error) => {
    throw new SetupError(`Could not run ${command}: ${error.message}`);
  });

  for (const signal of signals) process.off(signal, forward);
  process.exitCode = status ?? 128 + constants.signals[fatalSignal];
  // A shell stops its own script only if the command died of the signal.
  if (signals.includes(fatalSignal)) process.kill(process.pid, fatalSignal);
}
