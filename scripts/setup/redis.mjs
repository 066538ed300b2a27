import { spawnSync } from 'node:child_process';
import { asRoot, installWithApt } from './apt.mjs';
import { CONDA_REDIS } from './paths.mjs';
import { installWithFirstThatWorks, isOnPath, runStep, SetupError, say } from './process.mjs';

/** In order of preference, each under the program that it needs. */
const INSTALLERS = {
  'apt-get': installRedisWithApt,
  brew: () => runStep('brew', 'install', 'redis'),
  micromamba: () =>
    runStep(
      'micromamba',
      'create',
      '-qy',
      '-p',
      CONDA_REDIS,
      '--override-channels',
      '-c',
      'conda-forge',
      'redis-server',
    ),
};

export function installRedisIfMissing({ dockerWillDo }) {
  if (installWithFirstThatWorks('Redis', INSTALLERS, hasRedis)) return;
  if (dockerWillDo && dockerRuns()) return say('There is no Redis on PATH, so the tests will start one in Docker.');
  throw new SetupError(
    [
      'Redis is missing and could not be installed. Run one of these, then try again:',
      '  Debian, Ubuntu:  sudo apt-get update && sudo apt-get install redis-server',
      '  Fedora:          sudo dnf install valkey',
      '  macOS:           brew install redis',
      'Without root, put micromamba on PATH and set-up installs Redis under .cache/.',
      ...(dockerWillDo ? ['Starting Docker is also enough for the tests.'] : []),
    ].join('\n'),
  );
}

function hasRedis() {
  return ['redis-server', 'valkey-server'].some(isOnPath);
}

function dockerRuns() {
  return spawnSync('docker', ['info'], { stdio: 'ignore', timeout: 15_000 }).status === 0;
}

function installRedisWithApt() {
  installWithApt('redis-server');
  if (!hasRedis()) return;

  say('Turning off the system service that came with the package: Turnmill starts servers of its own.');
  asRoot('service', 'redis-server', 'stop');
  asRoot('update-rc.d', 'redis-server', 'disable');
}
