import { join } from 'node:path';
import { fileURLToPath } from 'node:url';

export const ROOT = fileURLToPath(new URL('../..', import.meta.url));
export const CACHE = join(ROOT, '.cache');
export const CONDA_REDIS = join(CACHE, 'redis');
export const PACKAGE_BIN = join(ROOT, 'node_modules', '.bin');
export const LOCK_FILE = join(ROOT, 'package-lock.json');
