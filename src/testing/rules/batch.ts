import { refuse } from '../errors.js';
import { isObject, type RequestBody } from '../wire.js';

const CUSTOM_ID = /^[a-zA-Z0-9_-]{1,64}$/;
const LIVE_ONLY_FIELDS = ['stream', 'speed', 'fallbacks'];

export interface BatchRequest {
  custom_id: string;
  params: RequestBody;
}

/** What the API checks as it creates a batch. Each request's `params` are judged only when it runs. */
export function checkBatch(body: unknown, maxRequests: number): BatchRequest[] {
  const requests = isObject(body) ? body.requests : undefined;
  if (!Array.isArray(requests) || requests.length === 0) refuse('requests: List should have at least 1 item');
  if (requests.length > maxRequests) refuse(`requests: List should have at most ${maxRequests} items`);
  const ids = new Set<string>();
  for (const [index, request] of requests.entries()) {
    if (!isObject(request) || !isObject(request.params)) refuse(`requests.${index}.params: Field required`);
    const id = request.custom_id;
    if (typeof id !== 'string' || !CUSTOM_ID.test(id)) {
      refuse(`requests.${index}.custom_id: String should match pattern '${CUSTOM_ID.source}'`);
    }
    if (ids.has(id)) refuse(`requests.${index}.custom_id: must be unique within a batch. Found more than one ${id}.`);
    ids.add(id);
  }
  return requests;
}

export function checkBatchedParameters(body: RequestBody): void {
  for (const field of LIVE_ONLY_FIELDS) if (body[field]) refuse(`\`${field}\` is not supported in a Message Batch.`);
  if (body.max_tokens === 0) refuse('`max_tokens: 0` is not supported in a Message Batch.');
}
