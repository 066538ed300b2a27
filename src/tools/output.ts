import { z } from 'zod';
import type { OutputCheck } from '../core/output.js';
import type { ZodSchema } from '../core/tool.js';
import { toJsonText } from './content.js';
import { listProblems } from './invoke.js';

/** `schema` is the agent's own, or the stored JSON Schema for a run that began before the agent changed. */
export async function checkOutput(schema: ZodSchema | Record<string, unknown>, text: string): Promise<OutputCheck> {
  try {
    const parser = '_zod' in schema ? (schema as ZodSchema) : z.fromJSONSchema(schema);
    return { output: JSON.parse(toJsonText(await parser.parseAsync(JSON.parse(text))) ?? 'null') };
  } catch (error) {
    return { problems: listProblems('The answer is not JSON that fits the output schema:', error) };
  }
}
