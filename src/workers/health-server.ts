import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { messageOf, TurnmillError } from '../core/errors.js';
import type { Health } from './worker.js';

/** Answers `GET /health` with 200 or 503. */
export async function serveHealth(health: () => Health, port: number, host: string): Promise<Server> {
  const server = createServer((request, response) => {
    const answer = health();
    if (request.url?.split('?')[0] !== '/health') response.writeHead(404).end();
    else response.writeHead(answer.ok ? 200 : 503, { 'content-type': 'application/json' }).end(JSON.stringify(answer));
  });
  try {
    await once(server.listen(port, host), 'listening');
    return server;
  } catch (error) {
    throw new TurnmillError(
      'invalid_config',
      `Cannot answer health checks: ${messageOf(error)}. Change --health-port.`,
    );
  }
}
