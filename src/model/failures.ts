import type { APIError } from '@anthropic-ai/sdk';
import { messageOf } from '../core/errors.js';
import { isRecord } from '../core/input.js';
import type { Allowance, Dimension } from '../core/pacing.js';
import type { Setback } from '../core/setback.js';
import { scrub } from '../telemetry/secrets.js';
import { classify, TOO_COMPLEX } from './classify.js';

/** By shape and not by class, because the client may come from another copy of the SDK. */
export type Failure = Partial<Pick<APIError, 'name' | 'status' | 'headers' | 'cause'>> & { error?: unknown };

/** What a body says of its error. Bedrock's is flat, and Google's has a number for a code and may come in a list. */
interface ErrorFields {
  type?: string;
  code?: unknown;
  message?: unknown;
  Message?: unknown;
  details?: { error_code?: unknown; paths?: unknown } | null;
}

/** An error inside a stream, or in a Message Batch, has a type and no status. The camel-cased types are Bedrock's. */
const STATUS_OF_TYPE: Record<string, number> = {
  invalid_request_error: 400,
  validationException: 400,
  authentication_error: 401,
  billing_error: 402,
  permission_error: 403,
  accessDeniedException: 403,
  not_found_error: 404,
  request_too_large: 413,
  rate_limit_error: 429,
  throttlingException: 429,
};

const SIMPLIFY = "Make fewer of the agent's tools strict, or give its output fewer optional fields, unions and levels.";

function retryAfterMs(headers: Headers | undefined): number | undefined {
  const after = headers?.get('retry-after') ?? '';
  const candidates = [
    Number.parseFloat(headers?.get('retry-after-ms') ?? ''),
    Number(after || Number.NaN) * 1000,
    Date.parse(after) - Date.now(),
  ];
  const ms = candidates.find(Number.isFinite);
  return ms === undefined ? undefined : Math.ceil(Math.min(Math.max(ms, 0), 3_600_000));
}

function unusedLimitOf({ status, headers }: Failure): number | undefined {
  if (status !== 429 || !headers) return undefined;
  const { input, requests, output } = allowanceOf(headers);
  const isUnused = input && input.remaining >= input.limit && requests?.remaining !== 0 && output?.remaining !== 0;
  return isUnused ? input.limit : undefined;
}

const textOr = (value: unknown): string | undefined => (typeof value === 'string' && value ? value : undefined);

export function toSetback(error: unknown): Setback {
  const failure: Failure = error ?? {};
  const { name, status, headers } = failure;
  const [body] = [failure.error].flat() as ({ error?: ErrorFields; request_id?: unknown } | undefined)[];
  const fields = (isRecord(body?.error) ? body.error : (body ?? {})) as ErrorFields;
  const { type, details } = fields;
  const cause = failure.cause ? ` (${messageOf(failure.cause)})` : '';
  const message = scrub(textOr(fields.message ?? fields.Message) ?? messageOf(error) + cause).slice(0, 2000);
  const code = textOr(details?.error_code);
  const advice = status === undefined ? undefined : headers?.get('x-should-retry');
  const kind = classify({
    status: status ?? STATUS_OF_TYPE[type ?? ''] ?? (typeof fields.code === 'number' ? fields.code : undefined),
    type,
    code,
    message,
    isJson: isRecord(body),
    shouldRetry: advice ? advice === 'true' : undefined,
  });
  return {
    kind: name === 'CredentialsError' ? 'account' : kind,
    message: TOO_COMPLEX.test(message) ? `${message} ${SIMPLIFY}` : message,
    code,
    requestId: requestIdOf(headers) ?? textOr(body?.request_id),
    paths: Array.isArray(details?.paths) ? details.paths.map(String) : undefined,
    retryAfterMs: retryAfterMs(headers),
    unusedLimit: code ? undefined : unusedLimitOf(failure),
  };
}

export function requestIdOf(headers: Headers | undefined): string | undefined {
  return textOr(headers?.get('request-id') ?? headers?.get('x-amzn-requestid'));
}

const headersOf = (limits: string): [Dimension, limit: string, remaining: string][] =>
  (['requests', 'input', 'output'] as const).map((dimension) => {
    const stem = `anthropic-${limits}-${dimension === 'requests' ? dimension : `${dimension}-tokens`}`;
    return [dimension, `${stem}-limit`, `${stem}-remaining`];
  });

const [USUAL_HEADERS, FAST_HEADERS] = [headersOf('ratelimit'), headersOf('fast')];

/** Fast mode has limits of its own, and only on tokens. */
export function allowanceOf(headers: Headers, isFast = false): Allowance {
  const allowance: Allowance = {};
  for (const [dimension, limitName, remainingName] of isFast ? FAST_HEADERS : USUAL_HEADERS) {
    const limit = Number(headers.get(limitName));
    const remaining = limit > 0 ? Number.parseFloat(headers.get(remainingName) ?? '') : Number.NaN;
    if (Number.isFinite(limit + remaining)) allowance[dimension] = { limit, remaining };
  }
  return allowance;
}
