// Usage: node scripts/setup.mjs [--or-docker] [command [args...]]
// Installs what is missing, builds dist/, then runs the command with everything it installed on PATH.
// --or-docker: where Redis cannot be installed, a running Docker will do, as it does for the tests.
import { buildIfStale } from './setup/build.mjs';
import { checkNodeVersion, installPackagesIfStale } from './setup/node.mjs';
import { extendPath, handOver, SetupError, say } from './setup/process.mjs';
import { installRedisIfMissing } from './setup/redis.mjs';

const dockerWillDo = process.argv[2] === '--or-docker';
const [command, ...args] = process.argv.slice(dockerWillDo ? 3 : 2);

try {
  checkNodeVersion();
  extendPath();
  installPackagesIfStale();
  installRedisIfMissing({ dockerWillDo });
  buildIfStale();
  if (command) await handOver(command, args);
} catch (error) {
  if (!(error instanceof SetupError)) throw error;
  say(error.message);
  process.exitCode = 1;
}
