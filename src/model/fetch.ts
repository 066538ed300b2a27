import type { ClientOptions } from '@anthropic-ai/sdk';
import { request } from 'undici';

const MESSAGES = /\/v1\/messages(\?|$)/;

class HeaderMap extends Map<string, unknown> {
  override get(name: string): string | null {
    return super.get(name.toLowerCase())?.toString() ?? null;
  }
}

/**
 * A `fetch` for requests for a message that skips web streams, which cost more than all the rest of a turn. It gives only the
 * parts of a Response that the SDK reads. It uses the global dispatcher, as `fetch` does, so proxies work the same.
 */
export const leanFetch: NonNullable<ClientOptions['fetch']> = async (url, init = {}) => {
  if (!(typeof init.body === 'string' || init.body instanceof Buffer) || !MESSAGES.test(String(url)))
    return fetch(url, init);
  const { statusCode, headers, body } = await request(String(url), {
    method: init.method,
    headers: init.headers as Headers,
    body: init.body,
    signal: init.signal,
    // The SDK and the caller keep the time.
    headersTimeout: 0,
    bodyTimeout: 0,
  });
  body.on('error', () => {});
  // A redirect means that nothing was done, so the request can be sent again by a client that follows it.
  if (statusCode >= 300 && statusCode < 400) return body.dump().then(() => fetch(url, init));
  const response = {
    ok: statusCode >= 200 && statusCode < 300,
    status: statusCode,
    url: String(url),
    headers: new HeaderMap(Object.entries(headers)),
    body,
    text: () => body.text(),
    json: () => body.json(),
  };
  return response as unknown as Response;
};
