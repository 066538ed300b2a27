import type { Json } from '../core/json.js';
import type { Answer } from '../core/outcome.js';
import type { ReadyTool } from '../core/tool.js';
import type { Logger } from '../telemetry/logger.js';
import { type Handover, invalidInput } from './invoke.js';

export const approvalGate = (tool: ReadyTool): Handover => ({ gate: 'approval', timeoutMs: tool.approvalTimeoutMs });

/**
 * What keeps a call from starting, if anything does. In doubt, a person decides. Input that fails the schema is refused
 * here, because a second parse, or another worker's schema, might let it through with nobody asked.
 */
export async function screenCall(
  tool: ReadyTool,
  rawInput: unknown,
  context: Json,
  log: Logger,
): Promise<Handover | Answer | undefined> {
  const rule = tool.needsApproval;
  if (!rule) return undefined;
  let input: unknown;
  try {
    input = await tool.parse(rawInput);
  } catch (error) {
    return invalidInput(tool, error);
  }
  try {
    if (rule !== true && !(await rule(input as never, context))) return undefined;
  } catch (error) {
    log.warn(
      { tool: tool.name, stack: (error as Error | undefined)?.stack },
      'needsApproval threw, so the call waits for approval',
    );
  }
  return approvalGate(tool);
}
