// The servers that the peers need. Their programs come from PATH, and Restate's from this package.
import { execFileSync } from 'node:child_process';
import { chownSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { dir, freePort, HOST, launch as launchWith } from '../servers.mjs';

export { freePort, HOST };

const baseEnv = {
  PATH: `${process.env.PATH}:${join(import.meta.dirname, 'node_modules/.bin')}`,
  HOME: dir,
  DO_NOT_TRACK: '1',
};

export const launch = (command, args, { env, ...options }) =>
  launchWith(command, args, { ...options, env: { ...baseEnv, ...env } });

export async function until(check) {
  for (let attempt = 1; ; attempt++) {
    try {
      return await check();
    } catch (error) {
      if (attempt === 300) throw error;
      await sleep(100);
    }
  }
}

const flags = (prefix, settings) => Object.entries(settings).flatMap(([key, value]) => [prefix, `${key}=${value}`]);

export async function startPostgres() {
  const port = await freePort();
  // Postgres does not run as root.
  const user = process.getuid() === 0 ? { uid: 65534, gid: 65534 } : {};
  if (user.uid) chownSync(dir, user.uid, user.gid);
  const init = ['-D', 'pg', '-U', 'bench', '-A', 'trust', '-E', 'UTF8', '--no-locale', '--no-sync'];
  execFileSync('initdb', init, { cwd: dir, env: baseEnv, ...user });
  const settings = {
    listen_addresses: HOST,
    port,
    unix_socket_directories: '',
    shared_buffers: '512MB',
    max_wal_size: '4GB',
    fsync: 'off',
  };
  await launch('postgres', ['-D', 'pg', ...flags('-c', settings)], { port, ...user });
  const url = `postgresql://bench:bench@${HOST}:${port}/postgres?sslmode=disable`;
  const pool = new pg.Pool({ connectionString: url, max: 1 }).on('error', () => {});
  await until(() => pool.query('select 1'));
  return { url };
}

export async function startTemporal(dynamicConfig) {
  const port = await freePort();
  const ports = ['--port', port, '--http-port', await freePort(), '--metrics-port', await freePort()];
  const args = ['server', 'start-dev', '--headless', '--ip', HOST, ...ports, '--log-level', 'error'];
  const env = { TEMPORAL_VERSION_CHECK_DISABLED: '1', GOGC: '400' };
  await launch('temporal', [...args, ...flags('--dynamic-config-value', dynamicConfig)], { port, env });
  return `${HOST}:${port}`;
}
