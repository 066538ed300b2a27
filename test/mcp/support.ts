import { randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { json } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { onTestFinished } from 'vitest';
import { toolUse } from '../../src/testing/index.js';
import { resultsIn, startFleet } from '../support/fleet.js';
import { answer } from './server.mjs';

export const pathOf = (relative) => fileURLToPath(new URL(relative, import.meta.url));

/** A fleet whose model makes the call that the prompt describes. `call` gives the result that the model saw. */
export async function fleetWith(tools) {
  const script = [({ prompt }) => toolUse(...JSON.parse(prompt)), 'Done.'];
  const fleet = await startFleet({ script, agent: { tools } });
  async function call(name, input = {}) {
    const prompt = JSON.stringify([name, input, `toolu_${randomUUID().replaceAll('-', '')}`]);
    await fleet.ask(prompt);
    const id = JSON.parse(prompt)[2];
    const request = fleet.model.requests.find((sent) => resultsIn(sent)[0]?.tool_use_id === id);
    const { content, is_error: isError = false } = resultsIn(request)[0];
    return { content, isError };
  }
  return { ...fleet, call };
}

/** The faulty server over HTTP. `intercept` may answer a call itself, and then returns true. */
export async function startHttpServer(tools) {
  const state = { tools, sessions: new Set(), seen: [], intercept: undefined };
  const server = createServer(async (request, response) => {
    if (request.method !== 'POST') return response.writeHead(405).end();
    const message = await json(request);
    const session = request.headers['mcp-session-id'] ?? randomUUID();
    if (message.method === 'initialize') state.sessions.add(session);
    if (!state.sessions.has(session)) return response.writeHead(404).end();
    state.seen.push(message.params?.name ?? message.method);
    if (message.method === 'tools/call' && state.intercept?.(request, response)) return;
    if (message.id === undefined) return response.writeHead(202).end();
    const result = answer(message, state.tools);
    if (!result) return;
    response.writeHead(200, { 'content-type': 'application/json', 'mcp-session-id': session, connection: 'close' });
    response.end(JSON.stringify({ jsonrpc: '2.0', id: message.id, result }));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.address();
  const stop = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  onTestFinished(stop);
  return Object.assign(state, {
    port,
    url: `http://127.0.0.1:${port}/mcp`,
    stop,
    start: () => server.listen(port, '127.0.0.1'),
    count: (what) => state.seen.filter((seen) => seen === what).length,
  });
}
