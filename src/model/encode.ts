import type { ModelRequest } from '../core/request.js';

/** Below this, encoding the whole history again is the quicker way. */
const MIN_MESSAGES = 12;

/** History only grows, so each message is encoded once for as long as its run is in memory. */
const encoded = new WeakMap<object, Buffer>();

function bytesOf(message: ModelRequest['messages'][number], isFirst: boolean): Buffer {
  const key = typeof message.content === 'object' ? message.content : message;
  const bytes = encoded.get(key) ?? Buffer.from(`,${JSON.stringify(message)}`);
  encoded.set(key, bytes);
  return isFirst ? bytes.subarray(1) : bytes;
}

/** The body that the SDK would send for a long history. Undefined where the SDK should make it. */
export function encodeRequest(request: ModelRequest, stream: boolean): Buffer | undefined {
  // The SDK rewrites `output_format`, and sends the others as headers.
  if (request.messages.length < MIN_MESSAGES || request.output_format) return undefined;
  const { messages, betas: _betas, user_profile_id: _profile, workspace_id: _workspace, ...fields } = request;
  const head = JSON.stringify(stream ? { ...fields, stream } : fields).slice(0, -1);
  const history = messages.map((message, index) => bytesOf(message, index === 0));
  return Buffer.concat([Buffer.from(`${head},"messages":[`), ...history, Buffer.from(']}')]);
}
