import { refuse } from '../errors.js';
import { isObject, type RequestBody } from '../wire.js';

const MAX_MESSAGES = 100_000;
const ROLES: unknown[] = ['user', 'assistant', 'system'];
const REQUIRED_STRINGS = new Map([
  ['text', ['text']],
  ['thinking', ['thinking', 'signature']],
  ['tool_use', ['id', 'name']],
  ['tool_result', ['tool_use_id']],
]);

/** Establishes the types that the other rules rely on. */
export function checkShape(body: unknown): asserts body is RequestBody {
  if (!isObject(body)) refuse('The request body must be a JSON object.');
  const { model, max_tokens: maxTokens, messages, system, tools } = body;
  if (typeof model !== 'string' || model === '') refuse('model: Field required');
  if (!Number.isInteger(maxTokens) || Number(maxTokens) < 0) refuse('max_tokens: a non-negative integer is required');
  if (!Array.isArray(messages) || messages.length === 0) refuse('messages: at least one message is required');
  if (messages.length > MAX_MESSAGES) refuse(`messages: at most ${MAX_MESSAGES} messages are allowed`);
  if (tools != null && !(Array.isArray(tools) && tools.every(isObject)))
    refuse('tools: Input should be a list of objects');
  if (system != null) checkBlocks(system, 'system');
  for (const [index, message] of messages.entries()) {
    if (!isObject(message) || !ROLES.includes(message.role)) {
      refuse(`messages.${index}.role: Input should be 'user', 'assistant' or 'system'`);
    }
    checkBlocks(message.content, `messages.${index}.content`);
  }
}

function checkBlocks(content: unknown, path: string): void {
  if (typeof content === 'string') return;
  if (!Array.isArray(content)) refuse(`${path}: Input should be a string or a list of content blocks`);
  for (const [index, block] of content.entries()) {
    if (!isObject(block) || typeof block.type !== 'string') refuse(`${path}.${index}.type: Field required`);
    for (const field of REQUIRED_STRINGS.get(block.type) ?? []) {
      if (typeof block[field] !== 'string') refuse(`${path}.${index}.${field}: Input should be a valid string`);
    }
    if (block.type === 'tool_use' && !isObject(block.input)) {
      refuse(`${path}.${index}.input: Input should be a valid dictionary`);
    }
    if (block.type === 'tool_result' && block.content !== undefined) {
      checkBlocks(block.content, `${path}.${index}.content`);
    }
  }
}
