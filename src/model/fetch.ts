import type { ClientOptions } from '@anthropic-ai/sdk';
import { request } from 'undici';

class HeaderMap extends Map<string, unknown> {
  override get(name: string): string | null {
    return super.get(name.toLowerCase())?.toString() ?? null;
  }
}

/**
 * A `fetch` for JSON requests that skips web streams, which cost more than all the rest of a turn. It gives only the
 * parts of a Response that the SDK reads. It uses the global dispatcher, as `fetch` does, so proxies work the same.
 */
export const leanFetch: NonNullable<ClientOptions['fetch']> = async (url, init = {}) => {
  if (typeof init.body !== 'string') return fetch(url, init);
  const { statusCode, headers, body } = await request(String(url), {
    method: init.method,
    headers: init.headers as Headers,
    body: init.body,
    signal: init.signal,
    // The SDK and the caller keep the time.
    headersTimeout: 0,
    bodyTimeout: 0,
  });
  const response = {
    ok: statusCode >= 200 && statusCode < 300,
    status: statusCode,
    url: String(url),
    headers: new HeaderMap(Object.entries(headers)),
    body: body.on('error', () => {}),
    text: () => body.text(),
    json: () => body.json(),
  };
  return response as unknown as Response;
};
