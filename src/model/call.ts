import type {
  BetaMessage,
  BetaToolUseBlock,
  MessageCountTokensParams,
  MessageCreateParamsBase,
} from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { neverConnected } from '../core/errors.js';
import { REGIONAL } from '../core/money.js';
import type { Voice } from '../core/notices.js';
import type { Allowance } from '../core/pacing.js';
import { type ModelRequest, withBlockMark } from '../core/request.js';
import type { ModelAnswer, Setback } from '../core/setback.js';
import type { Model } from './client.js';
import { bodyOptions, type RequestEncoder } from './encode.js';
import { allowanceOf, type Failure, requestIdOf, toSetback } from './failures.js';
import { optionsForLeanFetch, optionsForOwnFetch } from './fetch.js';
import { cloudRefusal } from './platform.js';
import { keepBytes, ReplyBuilder } from './stream.js';

export type ModelOutcome = ModelAnswer & { allowance?: Allowance; hidesLimits?: boolean };

export interface CallOptions {
  stream: boolean;
  /** The one that has encoded the run's earlier requests. */
  encoder?: RequestEncoder;
  /** Aborted by the caller to hang up, and by the call itself when the API has gone quiet. */
  controller: AbortController;
  onText(text: string, voice: Voice): void;
  /** Gets each call of a streamed reply, once the next block has begun. */
  onCall?(call: BetaToolUseBlock): void;
}

/** Taken as the fastest that a model writes. */
const MAX_TOKENS_PER_MS = 0.5;
const HOUR_MS = 3_600_000;

/** The API's own rule of thumb: an hour for 128,000 tokens, and at least ten minutes. */
const defaultTimeoutMs = (maxTokens: number): number => Math.max(600_000, Math.ceil((maxTokens * HOUR_MS) / 128_000));

/** One try. It never throws: what went wrong comes back as a setback. */
export async function callModel(model: Model, request: ModelRequest, options: CallOptions): Promise<ModelOutcome> {
  const { client, cloud } = model;
  const refusal = cloud && cloudRefusal(cloud, request);
  if (refusal) return { setback: refusal };
  const { controller, stream } = options;
  const { signal } = controller;
  const timeout = model.timeoutMs ?? defaultTimeoutMs(request.max_tokens);
  // Not every cloud takes a top-level cache mark.
  const body = Object.assign({}, cloud ? withBlockMark(request) : request, stream && { stream });
  const builder = new ReplyBuilder(options.onText, options.onCall);
  const startedAt = Date.now();
  let headers: Headers | undefined;
  let gaveUp: string | undefined;
  // A stream is at work for as long as it sends anything, and the SDK ends one that is silent. While the model thinks
  // or a server tool runs there may be only pings, so those get the time of the longest reply.
  const isOpenEnded = stream && model.timeoutMs === undefined;
  const limitMs = isOpenEnded ? HOUR_MS : timeout;
  const timer = setTimeout(() => {
    gaveUp = `The model ${isOpenEnded ? 'sent nothing but pings' : 'did not finish its reply'} in ${limitMs} ms.`;
    controller.abort();
  }, limitMs);
  const allowance = (): Allowance | undefined => headers && allowanceOf(headers, request.speed === 'fast');

  try {
    const { data, response } = await client.beta.messages
      .create(body as MessageCreateParamsBase, {
        timeout,
        maxRetries: 0,
        ...(model.isLean ? optionsForLeanFetch(signal) : optionsForOwnFetch(client, signal)),
        ...bodyOptions(model, body, options.encoder),
      })
      .withResponse();
    headers = response.headers;
    let reply = data as BetaMessage;
    if (stream) {
      const rebuild = request.tools?.some((tool) => 'allowed_callers' in tool) && keepBytes(response);
      try {
        for await (const event of data as Exclude<typeof data, BetaMessage>) {
          if (isOpenEnded) timer.refresh();
          builder.add(event);
        }
      } catch (error) {
        // A whole reply is paid for, however its connection ends.
        if (!builder.stopped) throw error;
      }
      reply = rebuild ? await rebuild() : builder.finish();
    }
    if (!Array.isArray(reply?.content) || !reply.stop_reason)
      throw new Error('The response is not a finished message.');
    if (cloud?.isRegional) reply.usage = { ...reply.usage, inference_geo: REGIONAL };
    return { reply, allowance: allowance(), hidesLimits: cloud?.hidesLimits };
  } catch (error) {
    const { status, error: errorBody, headers: errorHeaders, cause } = (error ?? {}) as Failure;
    if ((status ?? 500) < 500) headers = errorHeaders;
    const setback: Setback = signal.aborted
      ? { kind: gaveUp ? 'transient' : 'aborted', message: gaveUp ?? 'The call was aborted.' }
      : toSetback(error);
    const wasSent = setback.kind !== 'account' && !neverConnected(error) && !neverConnected(cause);
    const hadBegun = stream ? builder.message !== undefined : wasSent;
    const cutOff = signal.aborted || (hadBegun && !status && !errorBody);
    // The API stops when a stream breaks. A request that is not streamed may run to its end.
    const mostTokens = stream ? Math.ceil((Date.now() - startedAt + 1) * MAX_TOKENS_PER_MS) : request.max_tokens;
    const unseenTokens = cutOff ? Math.min(mostTokens, request.max_tokens) : undefined;
    const requestId = setback.requestId ?? requestIdOf(headers);
    return { setback: { ...setback, requestId, usage: builder.message?.usage, unseenTokens }, allowance: allowance() };
  } finally {
    clearTimeout(timer);
  }
}

/** What adds to a prompt, or must come with what does. The API refuses most other fields in a count. */
const COUNTED_FIELDS = [
  'model',
  'messages',
  'system',
  'tools',
  'tool_choice',
  'thinking',
  'output_config',
  'mcp_servers',
  'betas',
  'user_profile_id',
  'workspace_id',
];

/** Null where the API cannot say. */
export async function countTokens(model: Model, request: ModelRequest): Promise<number | null> {
  const counted = Object.entries(request).filter(([name]) => COUNTED_FIELDS.includes(name));
  try {
    const params = Object.fromEntries(counted) as ModelRequest;
    const options = { timeout: 30_000, ...bodyOptions(model, params) };
    return (await model.client.beta.messages.countTokens(params as MessageCountTokensParams, options)).input_tokens;
  } catch {
    return null;
  }
}
