// DBOS: a queued workflow runs the loop, with one step per model call and per tool call.
import { EventEmitter, once } from 'node:events';
import { DBOS } from '@dbos-inc/dbos-sdk';
import { callModel, runTool } from '../loop/agent.mjs';
import { agentLoop } from '../loop/loop.mjs';
import { startPostgres } from './servers.mjs';

// DBOS finds a queued workflow's result by polling, one query per waiter. To keep that cost out of the
// figures, the submitter starts polling only when the workflow body (in this same process) has ended.
const ended = new EventEmitter().setMaxListeners(0);

const agent = DBOS.registerWorkflow(
  (prompt) =>
    agentLoop(prompt, {
      callModel: (messages) => DBOS.runStep(() => callModel(messages), { name: 'model' }),
      runTool: (use) => DBOS.runStep(() => runTool(use), { name: use.name }),
    }).finally(() => ended.emit(DBOS.workflowID)),
  { name: 'agent' },
);

export async function start() {
  const { url } = await startPostgres();
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: url,
    systemDatabasePoolSize: 10,
    enableOTLP: false,
    tracingEnabled: false,
    logLevel: 'error',
  });
  await DBOS.launch();
  await DBOS.registerQueue('agents', { minPollingIntervalMs: 10 });
  return {
    async run(workflowID, prompt) {
      const [handle] = await Promise.all([
        DBOS.startWorkflow(agent, { workflowID, queueName: 'agents' })(prompt),
        once(ended, workflowID),
      ]);
      return handle.getResult({ pollingIntervalMs: 5 });
    },
  };
}
