// Usage: node scripts/setup.mjs [--for-tests] [command [args...]]
// Installs what is missing, builds dist/, then runs the command with everything it installed on PATH.
// --for-tests: installs Chromium too, and where Redis cannot be installed, a running Docker will do.
import { buildIfStale } from './setup/build.mjs';
import { installChromiumIfMissing } from './setup/chromium.mjs';
import { checkNodeVersion, installPackagesIfStale } from './setup/node.mjs';
import { extendPath, handOver, SetupError, say } from './setup/process.mjs';
import { installRedisIfMissing } from './setup/redis.mjs';

const forTests = process.argv[2] === '--for-tests';
const [command, ...args] = process.argv.slice(forTests ? 3 : 2);

try {
  checkNodeVersion();
  extendPath();
  installPackagesIfStale();
  installRedisIfMissing({ dockerWillDo: forTests });
  if (forTests) installChromiumIfMissing();
  buildIfStale();
  if (command) await handOver(command, args);
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  say(error.message);
  process.exitCode = 1;
}
