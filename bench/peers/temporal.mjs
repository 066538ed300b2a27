// Temporal: a workflow runs the loop, with one activity per model call and per tool call.
import { join } from 'node:path';
import { Client } from '@temporalio/client';
import { DefaultLogger, NativeConnection, Runtime, Worker } from '@temporalio/worker';
import { callModel, runTool } from '../loop/agent.mjs';
import { startTemporal, until } from './servers.mjs';

const taskQueue = 'agent';
const rateLimits = [
  'frontend.rps',
  'frontend.namespaceRPS',
  'frontend.namespaceCount',
  'history.rps',
  'matching.rps',
  'frontend.persistenceMaxQPS',
  'history.persistenceMaxQPS',
  'matching.persistenceMaxQPS',
  'history.transferProcessorMaxPollRPS',
]; // The last defaults to 20, which holds every step to 50 ms.

export async function start() {
  const address = await startTemporal({
    ...Object.fromEntries(rateLimits.map((key) => [key, 100_000])),
    'system.enableActivityEagerExecution': true,
    'system.enableEagerWorkflowStart': true,
    'frontend.enableServerVersionCheck': false,
    'matching.numTaskqueueReadPartitions': 1,
    'matching.numTaskqueueWritePartitions': 1,
  });
  Runtime.install({
    logger: new DefaultLogger('ERROR'),
    telemetryOptions: { logging: { filter: { core: 'ERROR', other: 'ERROR' }, forward: {} } },
    shutdownSignals: [],
  });
  const connection = await until(() => NativeConnection.connect({ address }));
  const worker = await Worker.create({
    connection,
    taskQueue,
    workflowsPath: join(import.meta.dirname, 'temporal-workflow.mjs'),
    activities: { callModel, runTool },
    maxCachedWorkflows: 2000,
    maxConcurrentWorkflowTaskExecutions: 200,
    maxConcurrentActivityTaskExecutions: 3000,
    maxConcurrentWorkflowTaskPolls: 20,
    maxConcurrentActivityTaskPolls: 20,
  });
  worker.run();

  const client = new Client({ connection }); // Eager start needs the worker's own connection.
  return {
    async run(workflowId, prompt) {
      const handle = await client.workflow.start('agent', {
        taskQueue,
        workflowId,
        args: [prompt],
        requestEagerStart: true,
        workflowTaskTimeout: '1 minute',
      });
      return handle.result();
    },
  };
}
