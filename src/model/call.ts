import type {
  BetaMessage,
  MessageCountTokensParams,
  MessageCreateParamsBase,
} from '@anthropic-ai/sdk/resources/beta/messages/messages';
import { neverConnected } from '../core/errors.js';
import type { Allowance } from '../core/pacing.js';
import { type ModelRequest, withBlockMark } from '../core/request.js';
import type { ModelAnswer, Setback } from '../core/setback.js';
import { activeTrace } from '../telemetry/spans.js';
import { hasBatches } from './batches.js';
import type { Model } from './client.js';
import { encodeRequest } from './encode.js';
import { allowanceOf, type Failure, toSetback } from './failures.js';
import { ReplyBuilder } from './stream.js';

export type ModelOutcome = ModelAnswer & { allowance?: Allowance };

export interface CallOptions {
  stream: boolean;
  /** Aborted by the caller to hang up, and by the call itself when the API has gone quiet. */
  controller: AbortController;
  onText(text: string): void;
}

/** Taken as the fastest that a model writes. */
const MAX_TOKENS_PER_MS = 0.5;

/** The API's own rule of thumb: an hour for 128,000 tokens, and at least ten minutes. */
const defaultTimeoutMs = (maxTokens: number): number => Math.max(600_000, Math.ceil((maxTokens * 3_600_000) / 128_000));

/** One try. It never throws: what went wrong comes back as a setback. */
export async function callModel(model: Model, request: ModelRequest, options: CallOptions): Promise<ModelOutcome> {
  const { client } = model;
  const { controller } = options;
  const { signal } = controller;
  const timeout = model.timeoutMs ?? defaultTimeoutMs(request.max_tokens);
  // The clients without Message Batches are those of cloud platforms, not all of which take a top-level cache mark.
  const body = (hasBatches(model) ? request : withBlockMark(request)) as MessageCreateParamsBase;
  const builder = new ReplyBuilder(options.onText);
  const startedAt = Date.now();
  let allowance: Allowance | undefined;
  let gaveUp: string | undefined;
  const giveUpAfter = (ms: number, what: string): NodeJS.Timeout =>
    setTimeout(() => {
      gaveUp = `${what} in ${ms} ms.`;
      controller.abort();
    }, ms);
  const deadline = giveUpAfter(timeout, 'The model did not finish its reply');
  // The SDK's idle timer counts pings as life. A model that thinks at length sends only those, so it gets twice as long.
  const idleMs = options.stream && client.streamIdleTimeout;
  const idle = idleMs ? giveUpAfter(Math.min(timeout, 2 * idleMs), 'The model sent nothing but pings') : undefined;

  try {
    // The SDK's span takes the model and the other settings from the body, and cannot read bytes.
    const bytes = model.takesBytes && !activeTrace() && encodeRequest(request, options.stream);
    const { data, response } = await client.beta.messages
      .create(options.stream ? { ...body, stream: true } : body, {
        signal,
        timeout,
        maxRetries: 0,
        ...(bytes && { body: bytes, headers: { 'content-type': 'application/json' } }),
      })
      .withResponse();
    allowance = allowanceOf(response.headers);
    if (options.stream) {
      try {
        for await (const event of data as Exclude<typeof data, BetaMessage>) {
          idle?.refresh();
          builder.add(event);
        }
      } catch (error) {
        // A whole reply is paid for, however its connection ends.
        if (!builder.stopped) throw error;
      }
    }
    const reply = options.stream ? builder.finish() : (data as BetaMessage);
    if (!Array.isArray(reply?.content) || !reply.stop_reason)
      throw new Error('The response is not a finished message.');
    return { reply, allowance };
  } catch (error) {
    const { status, type, headers, cause } = (error ?? {}) as Failure;
    if (headers && (status ?? 500) < 500) allowance = allowanceOf(headers);
    const setback: Setback = signal.aborted
      ? { kind: gaveUp ? 'transient' : 'aborted', message: gaveUp ?? 'The call was aborted.' }
      : toSetback(error);
    const hadBegun = options.stream ? builder.message !== undefined : !neverConnected(error) && !neverConnected(cause);
    const cutOff = signal.aborted || (hadBegun && !status && !type);
    // The API stops when a stream breaks. A request that is not streamed may run to its end.
    const mostTokens = options.stream
      ? Math.ceil((Date.now() - startedAt + 1) * MAX_TOKENS_PER_MS)
      : request.max_tokens;
    const unseenTokens = cutOff ? Math.min(mostTokens, request.max_tokens) : undefined;
    return { setback: { ...setback, usage: builder.message?.usage, unseenTokens }, allowance };
  } finally {
    clearTimeout(deadline);
    clearTimeout(idle);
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
export async function countTokens({ client }: Model, request: ModelRequest): Promise<number | null> {
  const counted = Object.entries(request).filter(([name]) => COUNTED_FIELDS.includes(name));
  try {
    const params = Object.fromEntries(counted) as unknown as MessageCountTokensParams;
    return (await client.beta.messages.countTokens(params, { timeout: 30_000 })).input_tokens;
  } catch {
    return null;
  }
}
