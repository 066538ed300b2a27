import type { Json } from '../core/json.js';
import type { ReadyTool } from '../core/tool.js';
import type { Logger } from '../telemetry/logger.js';

/** In doubt, a person decides. Input that fails the schema needs nobody, because it will not be run. */
export async function needsApproval(tool: ReadyTool, rawInput: unknown, context: Json, log: Logger): Promise<boolean> {
  const rule = tool.needsApproval;
  if (!rule) return false;
  let input: unknown;
  try {
    input = await tool.parse(rawInput);
  } catch {
    return false;
  }
  try {
    return rule === true || Boolean(await rule(input as never, context));
  } catch (error) {
    log.warn(
      { tool: tool.name, stack: (error as Error | undefined)?.stack },
      'needsApproval threw, so the call waits for approval',
    );
    return true;
  }
}
