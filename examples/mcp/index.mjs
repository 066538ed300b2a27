// An agent reads a file through the reference filesystem server. This needs Redis, and no API key:
//   npm run build && REDIS_URL=redis://localhost:6379 node examples/mcp/index.mjs
import { fileURLToPath } from 'node:url';
import { connect, defineAgent, defineConfig, startWorker } from 'turnmill';
import { mcpTools } from 'turnmill/mcp';
import { startScriptedModel, toolUse } from 'turnmill/testing';

const tools = await mcpTools({
  name: 'files',
  command: 'node',
  args: ['../../node_modules/@modelcontextprotocol/server-filesystem/dist/index.js', '.'],
  cwd: fileURLToPath(new URL('.', import.meta.url)),
  only: ['list_directory', 'read_text_file'],
  idempotent: true,
});

const model = await startScriptedModel({
  script: [
    toolUse('files__read_text_file', { path: 'note.txt' }),
    ({ results }) => `The note says: ${results[0].text}`,
  ],
});
const config = defineConfig({
  agents: [defineAgent({ name: 'reader', model: 'claude-sonnet-5-5', tools })],
  anthropic: model.clientOptions,
});

const worker = await startWorker(config);
const mill = await connect(config);
const run = await mill.submit('reader', 'What does note.txt say?');
console.log((await run.result()).text);
await Promise.all([mill.close(), worker.close()]);
await model.close();
