import type { BetaToolUseBlock } from '@anthropic-ai/sdk/resources/beta/messages/messages';
import type { Agent, RunSettings } from './agent.js';
import { isRecord } from './input.js';
import { LIMITS } from './limits.js';
import type { Answer } from './outcome.js';
import type { RunResult } from './result.js';
import { cutOffCost, type Run, withBill } from './run.js';
import type { ApiTool } from './tool.js';
import type { InputEntry } from './transcript.js';

/** What a sub-agent's run starts from. Its context is its parent's. */
export interface Delegation {
  input: InputEntry;
  settings: RunSettings;
}

export function subAgentTool({ name, description }: Agent): ApiTool {
  const task = { type: 'string', description: 'The whole task. This agent sees nothing else of the conversation.' };
  return { name, description, input_schema: { type: 'object', properties: { task }, required: ['task'] } };
}

function isSubAgent({ agent }: Run, { name }: BetaToolUseBlock): boolean {
  return agent.callable.some((tool) => tool.isAgent && tool.name === name);
}

/** Sub-agents that start together share what is left of the budget evenly, so that together they cannot pass it. */
export function delegate(
  run: Run,
  call: BetaToolUseBlock,
  together: BetaToolUseBlock[],
): { child: Delegation } | { outcome: Answer } {
  const { agent, progress, depth = 0 } = run;
  const task = isRecord(call.input) ? call.input.task : undefined;
  if (typeof task !== 'string' || task.trim() === '') {
    const content = `Invalid input for ${call.name}, so it was not run. Correct this and call it again:\n- task: expected some text`;
    return { outcome: { error: 'invalid_input', content } };
  }
  if (depth >= LIMITS.subAgentDepth) {
    const content = `Sub-agents may be nested only ${LIMITS.subAgentDepth} deep, so ${call.name} was not started. Do the task yourself.`;
    return { outcome: { error: 'rejected', content } };
  }
  const input: InputEntry = { kind: 'input', messages: [{ role: 'user', content: task }] };
  if (agent.maxCostUsd === undefined) return { child: { input, settings: {} } };
  const bill = withBill(progress.totals, run.delegated);
  const left = Math.max(0, agent.maxCostUsd - (bill.costUsd ?? agent.maxCostUsd) - cutOffCost(bill));
  const siblings = together.filter((sibling) => isSubAgent(run, sibling));
  return { child: { input, settings: { allowanceUsd: left / siblings.length } } };
}

export function answerForParent({ error, output, text }: RunResult): Answer {
  if (error) {
    const content = `The sub-agent gave no answer (${error.code}): ${error.message} Tools that it called may have taken effect.`;
    return { error: 'rejected', content };
  }
  return { content: output === null ? text.trim() || '(The sub-agent said nothing.)' : JSON.stringify(output) };
}
