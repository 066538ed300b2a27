import { StdioClientTransport } from '@modelcontextprotocol/client/stdio';
import type { StdioServer } from './options.js';

/**
 * A process between the worker and the server. Its input ends however the worker does, SIGKILL included, and it then
 * ends the server's whole process group: `npx` and `uvx` run the real server as a grandchild. It also keeps the
 * client's default variables from the server, and Ctrl-C, so that a worker can finish its calls.
 */
const KEEPER = `
const { command, args, env, cwd } = JSON.parse(process.env.TURNMILL_MCP_SERVER);
const stdio = ['pipe', 'inherit', 'inherit'];
const server = require('node:child_process').spawn(command, args, { env, cwd, stdio, detached: true });
const signal = (name) => { try { process.kill(-server.pid, name); } catch {} };
server.on('error', (error) => { console.error(error.message + (cwd ? ' in ' + cwd : '')); process.exit(1); });
server.on('exit', () => { signal('SIGKILL'); process.exit(); });
server.stdin.on('error', () => {});
process.stdin.on('data', (data) => server.stdin.write(data)).on('close', () => {
  server.stdin.end();
  setTimeout(signal, 1000, 'SIGTERM');
  setTimeout(signal, 2000, 'SIGKILL');
});
for (const name of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(name, () => {});
`;

const MAX_MESSAGE_BYTES = 64 * 1024 * 1024;

export function stdioTransport(server: StdioServer, onStderr: (text: string) => void): StdioClientTransport {
  const { command, args = [], env, cwd } = server;
  const transport = new StdioClientTransport({
    command: process.execPath,
    args: ['-e', KEEPER],
    env: { TURNMILL_MCP_SERVER: JSON.stringify({ command, args, cwd, env: { PATH: process.env.PATH, ...env } }) },
    stderr: 'pipe',
    maxBufferSize: MAX_MESSAGE_BYTES,
  });
  transport.stderr?.on('data', (data) => onStderr(String(data)));
  return transport;
}
