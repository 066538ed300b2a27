// A small MCP server that misbehaves on request. Run as a program it speaks stdio, and logs to the file LOG.
import { appendFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { fileURLToPath } from 'node:url';

const TOOLS = ['write', 'hang', 'crash', 'return'].map((name) => ({ name, inputSchema: { type: 'object' } }));

/** The result for a request, or nothing if it is left unanswered. */
export function answer({ method, params }, tools = TOOLS) {
  if (method === 'initialize') {
    const serverInfo = { name: 'faulty', version: '1' };
    return { protocolVersion: params.protocolVersion, capabilities: { tools: {} }, serverInfo };
  }
  if (method === 'tools/list') {
    const next = Number(params?.cursor ?? 0) + 2;
    return { tools: tools.slice(next - 2, next), nextCursor: next < tools.length ? String(next) : undefined };
  }
  if (method !== 'tools/call' || params.name === 'hang') return undefined;
  if (params.name === 'return') return params.arguments;
  return { content: [{ type: 'text', text: `${params.name} ${JSON.stringify(params.arguments)}` }] };
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const log = (line) => appendFileSync(process.env.LOG, `${line}\n`);
  log(`pid ${process.pid}`);
  if (process.env.STUBBORN) {
    process.on('SIGTERM', () => {});
    setTimeout(() => {}, 120_000);
  }
  for await (const line of createInterface(process.stdin)) {
    const message = JSON.parse(line);
    log(message.params?.name ?? message.method);
    if (message.params?.name === 'crash') process.exit(1);
    const result = answer(message);
    if (result) console.log(JSON.stringify({ jsonrpc: '2.0', id: message.id, result }));
  }
}
