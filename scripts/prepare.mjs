// npm runs this on `npm ci`, on `npm pack` and when Turnmill is installed from git.
// It shares the set-up's record of the last build, so that nothing is built twice and no stale file is packed.
import { buildIfStale } from './setup/build.mjs';

buildIfStale();
