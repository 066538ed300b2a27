import { proxyActivities } from '@temporalio/workflow';
import { agentLoop } from '../loop/loop.mjs';

const { callModel, runTool } = proxyActivities({ startToCloseTimeout: '2 minutes' });

export const agent = (prompt) => agentLoop(prompt, { callModel, runTool });
