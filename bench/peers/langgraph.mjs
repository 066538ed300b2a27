// LangGraph: a model node, then one Send task per tool call, checkpointed to Postgres before each next step.
import { ChatAnthropic } from '@langchain/anthropic';
import { ToolMessage } from '@langchain/core/messages';
import { MessagesDeltaValue, Send, START, StateGraph, StateSchema } from '@langchain/langgraph';
import { PostgresSaver } from '@langchain/langgraph-checkpoint-postgres';
import pg from 'pg';
import { clientOptions, params, runTool, tools } from '../loop/agent.mjs';
import { startPostgres } from './servers.mjs';

export async function start() {
  const { url } = await startPostgres();
  const checkpointer = new PostgresSaver(new pg.Pool({ connectionString: url, max: 10 }));
  await checkpointer.setup();
  const { apiKey, baseURL } = clientOptions;
  const model = new ChatAnthropic({
    model: params.model,
    maxTokens: params.max_tokens,
    apiKey,
    anthropicApiUrl: baseURL,
    clientOptions,
  }).bindTools(tools);
  const graph = new StateGraph(new StateSchema({ messages: MessagesDeltaValue }))
    .addNode('model', async ({ messages }) => ({ messages: [await model.invoke(messages)] }))
    .addNode('tool', async (call) => ({
      messages: [new ToolMessage({ tool_call_id: call.id, content: await runTool({ input: call.args }) })],
    }))
    .addEdge(START, 'model')
    .addConditionalEdges('model', ({ messages }) => messages.at(-1).tool_calls.map((call) => new Send('tool', call)))
    .addEdge('tool', 'model')
    .compile({ checkpointer });
  return {
    async run(thread_id, prompt) {
      const { messages } = await graph.invoke(
        { messages: [{ role: 'user', content: prompt }] },
        { configurable: { thread_id }, durability: 'sync', recursionLimit: 1000 },
      );
      return messages.at(-1).text;
    },
  };
}
