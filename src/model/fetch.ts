import { pipeline, type Readable, type Transform } from 'node:stream';
import { text } from 'node:stream/consumers';
import { createBrotliDecompress, createUnzip } from 'node:zlib';
import type { Anthropic } from '@anthropic-ai/sdk';
import { type Dispatcher, getGlobalDispatcher } from 'undici';
import { parseJson } from '../core/json.js';
import { type Head, Incoming } from './incoming.js';

const MESSAGES = /\/v1\/messages(\?|$)/;
/** The SDK and the caller keep the time. Node would give up after five minutes. */
const NO_TIMEOUTS = { headersTimeout: 0, bodyTimeout: 0 };
/** None is asked for, but some gateways compress all the same. */
const DECODERS: Record<string, () => Transform> = {
  gzip: createUnzip,
  deflate: createUnzip,
  br: createBrotliDecompress,
};

class HeaderMap extends Map<string, unknown> {
  override get(name: string): string | null {
    return super.get(name.toLowerCase())?.toString() ?? null;
  }
}

type Init = RequestInit & { hangUp?: AbortSignal };

/** Gives a signal to `leanFetch` itself. The SDK would keep the whole call alive until a full garbage collection. */
export const optionsForLeanFetch = (hangUp: AbortSignal): Anthropic.RequestOptions => ({
  fetchOptions: { hangUp } as Anthropic.RequestOptions['fetchOptions'],
});

function send(url: string, { method, headers, body }: Init, signals: AbortSignal[]): Promise<[Head, Incoming]> {
  const { origin, pathname, search } = new URL(url);
  return new Promise((resolve, reject) => {
    const incoming: Incoming = new Incoming((head) => resolve([head, incoming]), reject, signals);
    const options = { origin, path: pathname + search, method, headers, body, ...NO_TIMEOUTS };
    getGlobalDispatcher().dispatch(options as Dispatcher.DispatchOptions, incoming);
  });
}

/**
 * A `fetch` for requests for a message that skips web streams, which cost more than all the rest of a turn. It gives only the
 * parts of a Response that the SDK reads. It uses the global dispatcher, as `fetch` does, so proxies work the same.
 */
export async function leanFetch(target: string | URL | Request, init: Init = {}): Promise<Response> {
  const url = String(target);
  if (!(typeof init.body === 'string' || init.body instanceof Buffer) || !MESSAGES.test(url))
    return fetch(target, init);
  const signals = [init.signal, init.hangUp].filter((signal) => signal != null);
  const [{ status, headers }, incoming] = await send(url, init, signals);
  // A redirect means that nothing was done, so the request can be sent again by a client that follows it.
  if (status >= 300 && status < 400) {
    incoming.hangUp();
    // Node's `fetch` can send text a second time, but not bytes.
    const again = { ...init, body: String(init.body), signal: AbortSignal.any(signals), ...patientOptions() };
    return withExactJson(await fetch(url, again as RequestInit));
  }
  const decoder = DECODERS[String(headers['content-encoding'])];
  const decoded: Readable | undefined = decoder && pipeline(incoming, decoder(), () => {});
  // A pipeline would see that its decoder has failed only when the next bytes came.
  decoded?.once('close', incoming.hangUp);
  const readText = (): Promise<string> => (decoded ? text(decoded) : incoming.text());
  return {
    ok: status < 300,
    status,
    url,
    headers: new HeaderMap(Object.entries(headers)),
    body: decoded ?? incoming,
    text: readText,
    json: () => readText().then(parseJson),
  } as unknown as Response;
}

function withExactJson(response: Response): Response {
  return Object.assign(response, { json: async () => parseJson(await response.text()) });
}

function patientOptions(own?: unknown): Anthropic.RequestOptions['fetchOptions'] {
  const dispatch: Dispatcher['dispatch'] = (options, handler) =>
    ((own as Dispatcher | undefined) ?? getGlobalDispatcher()).dispatch({ ...options, ...NO_TIMEOUTS }, handler);
  return { dispatcher: { dispatch } } as Anthropic.RequestOptions['fetchOptions'];
}

/** Gives a request through any other `fetch` what `leanFetch` has: all the time it needs, and exact numbers. */
export function optionsForOwnFetch(client: Anthropic, signal: AbortSignal): Anthropic.RequestOptions {
  const { fetch: own, fetchOptions } = client as unknown as { fetch: unknown; fetchOptions?: { dispatcher?: unknown } };
  // A function of the user's may have a dispatcher of its own, such as a proxy, which must not be replaced.
  const isRouteKnown = own === globalThis.fetch || fetchOptions?.dispatcher !== undefined;
  return {
    signal,
    fetchOptions: isRouteKnown ? patientOptions(fetchOptions?.dispatcher) : undefined,
    middleware: [(sent, next) => next(sent).then(withExactJson)],
  };
}
