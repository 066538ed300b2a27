import type { APIError } from '@anthropic-ai/sdk';
import { messageOf } from '../core/errors.js';
import type { Allowance } from '../core/pacing.js';
import type { Setback } from '../core/setback.js';
import { scrub } from '../telemetry/secrets.js';

/** By shape and not by class, because the client may come from another copy of the SDK. */
export type Failure = Partial<
  Pick<APIError, 'name' | 'status' | 'type' | 'errorCode' | 'apiMessage' | 'headers' | 'cause'>
>;

const STATUS_OF_TYPE: Record<string, number> = {
  invalid_request_error: 400,
  authentication_error: 401,
  billing_error: 402,
  permission_error: 403,
  not_found_error: 404,
  request_too_large: 413,
  rate_limit_error: 429,
};
const ACCOUNT_CODES = /spend_limit|billing|organization_on_hold|cmek_key_|key_creator_not_member/;
const ACCOUNT_MESSAGES =
  /credit balance|usage limits?\b|spend(ing)? limit|billing|organization has been disabled|security token/i;
const TOO_LONG = /(prompt|input) is too long|exceeds? (the )?context/i;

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

function kindOf({ name, status: httpStatus, type, errorCode, headers }: Failure, message: string): Setback['kind'] {
  // An error inside a stream, or in a Message Batch, has a type and no status.
  const status = httpStatus ?? STATUS_OF_TYPE[type ?? ''];
  if (name === 'CredentialsError' || status === 401 || status === 402 || ACCOUNT_CODES.test(errorCode ?? '')) {
    return 'account';
  }
  if ((status === 400 || status === 403) && ACCOUNT_MESSAGES.test(message)) return 'account';
  if (status === 413 || (status === 400 && TOO_LONG.test(message))) return 'too_long';
  if (errorCode === 'request_json_values_limit_exceeded') return 'too_long';
  const advice = httpStatus === undefined ? undefined : headers?.get('x-should-retry');
  if (advice === 'false') return 'permanent';
  if (status === 429) return 'throttled';
  const mayPass = advice === 'true' || status === undefined || status === 408 || status === 409 || status >= 500;
  return mayPass ? 'transient' : 'permanent';
}

function unusedLimitOf({ status, errorCode, headers }: Failure): number | undefined {
  if (status !== 429 || errorCode || !headers) return undefined;
  const { input, requests, output } = allowanceOf(headers);
  const isUnused = input && input.remaining >= input.limit && requests?.remaining !== 0 && output?.remaining !== 0;
  return isUnused ? input.limit : undefined;
}

export function toSetback(error: unknown): Setback {
  const failure: Failure = error ?? {};
  const cause = failure.cause ? ` (${messageOf(failure.cause)})` : '';
  const message = scrub(failure.apiMessage ?? messageOf(error) + cause).slice(0, 2000);
  return {
    kind: kindOf(failure, message),
    message,
    retryAfterMs: retryAfterMs(failure.headers),
    unusedLimit: unusedLimitOf(failure),
  };
}

const HEADER_NAMES = { requests: 'requests', input: 'input-tokens', output: 'output-tokens' } as const;

export function allowanceOf(headers: Headers): Allowance {
  const allowance: Allowance = {};
  for (const dimension of ['requests', 'input', 'output'] as const) {
    const name = `anthropic-ratelimit-${HEADER_NAMES[dimension]}`;
    const limit = Number(headers.get(`${name}-limit`));
    const remaining = limit > 0 ? Number.parseFloat(headers.get(`${name}-remaining`) ?? '') : Number.NaN;
    if (Number.isFinite(limit + remaining)) allowance[dimension] = { limit, remaining };
  }
  return allowance;
}
