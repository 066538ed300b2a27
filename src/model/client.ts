import { Console } from 'node:console';
import { Anthropic, type ClientOptions } from '@anthropic-ai/sdk';
import { messageOf, TurnmillError } from '../core/errors.js';
import type { ModelSettings } from '../core/services.js';
import { keepSecret, scrub } from '../telemetry/secrets.js';
import { leanFetch } from './fetch.js';
import { type Cloud, cloudOf } from './platform.js';

export interface Model {
  client: Anthropic;
  /** Turnmill is the only layer that retries, so the client option sets its count. */
  maxRetries: number;
  /** For a whole reply, when the user has set one. */
  timeoutMs?: number;
  /** It sends through `leanFetch`, so no code of the user's or of a cloud's client looks at a body. */
  isLean: boolean;
  cloud?: Cloud;
}

export const DEFAULT_RETRIES = 10;

/** With a tracer of its own, the SDK reads each body for its span, though no trace is active here. */
const needsRealFetch = ({ fetchOptions, middleware, openTelemetry }: ClientOptions): unknown =>
  fetchOptions ?? middleware ?? (openTelemetry ? openTelemetry.tracerProvider : undefined);

function createClient(options: ClientOptions): Anthropic {
  // The SDK logs to stdout, where results go.
  return new Anthropic({
    logger: new Console(process.stderr),
    ...options,
    fetch: options.fetch ?? (needsRealFetch(options) ? undefined : leanFetch),
  });
}

export function createModel(settings: ModelSettings = {}): Model {
  const options = 'beta' in settings ? {} : settings;
  const client = 'beta' in settings ? (settings as unknown as Anthropic) : createClient(settings);
  keepSecret(client.apiKey);
  keepSecret(client.authToken);
  // A ready-made client does not say whether its timeout was chosen, unless it differs from the SDK's own.
  const timeoutMs = options.timeout ?? (client.timeout === Anthropic.DEFAULT_TIMEOUT ? undefined : client.timeout);
  const isLean = !('beta' in settings || options.fetch || needsRealFetch(options));
  return { client, isLean, cloud: cloudOf(settings), maxRetries: options.maxRetries ?? DEFAULT_RETRIES, timeoutMs };
}

/** Refuses a client that has no credentials at all. Whether they are good only the API can say. */
export async function checkCredentials({ client }: Model): Promise<void> {
  if (client.constructor !== Anthropic) return;
  try {
    await client.buildRequest({ method: 'get', path: '/v1/models' });
  } catch (error) {
    const wayOut = "Set ANTHROPIC_API_KEY, in the environment or in .env, or the config's anthropic.apiKey.";
    const cause = /resolve authentication method/.test(messageOf(error)) ? '' : ` (${scrub(messageOf(error))})`;
    throw new TurnmillError('invalid_config', `There is no API key${cause}. ${wayOut}`);
  }
}
