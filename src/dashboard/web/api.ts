import type { ApiError, Routes, RunEvent } from '../contract.js';
import { refresh } from './live.js';
import { type Query, withQuery } from './route.js';

const TOKEN_KEY = `turnmill-token ${location.pathname}`;
const NAME_KEY = `turnmill-name ${location.pathname}`;

function keep(key: string, value: string | null): void {
  if (value) localStorage.setItem(key, value);
  else localStorage.removeItem(key);
}

/** The name under which this browser's decisions are recorded. */
export const getName = (): string => localStorage.getItem(NAME_KEY) ?? '';
export const setName = (name: string): void => keep(NAME_KEY, name);

export function setToken(token: string | null): void {
  keep(TOKEN_KEY, token);
  // Whoever signs in next may be someone else.
  if (!token) setName('');
  refresh();
}

export const hasToken = (): boolean => localStorage.getItem(TOKEN_KEY) !== null;

interface Options<Route extends keyof Routes> {
  /** The values of the route's `:names`, in order. */
  ids?: string[];
  query?: Routes[Route] extends { query: infer Given } ? Given : never;
  body?: Routes[Route] extends { body: infer Given } ? Given : never;
  signal?: AbortSignal;
}

export async function request<Route extends keyof Routes>(route: Route, options: Options<Route>): Promise<Response> {
  const [method, template = ''] = route.split(' /');
  const ids = [...(options.ids ?? [])];
  const path = template.replace(/:\w+/g, () => encodeURIComponent(ids.shift() ?? ''));
  const token = localStorage.getItem(TOKEN_KEY);
  const response = await fetch(withQuery(path, (options.query ?? {}) as Query), {
    method,
    headers: { 'content-type': 'application/json', ...(token && { authorization: `Bearer ${token}` }) },
    body: method === 'POST' ? JSON.stringify(options.body ?? {}) : undefined,
    signal: options.signal,
  }).catch(() => {
    throw new Error('The dashboard’s server does not answer. Check that it is still running.');
  });
  if (response.ok) return response;
  const body = (await response.json().catch(() => undefined)) as ApiError | undefined;
  const message = body?.error?.message ?? `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export async function api<Route extends keyof Routes>(
  route: Route,
  options: Options<Route> = {},
): Promise<Routes[Route]['response']> {
  return (await request(route, options)).json();
}

/** EventSource cannot send a token, so the stream is read through fetch. */
export async function* runEvents(id: string, after: string, signal: AbortSignal): AsyncGenerator<RunEvent> {
  const { body } = await request('GET /api/runs/:id/events', { ids: [id], query: { after }, signal });
  const reader = (body as ReadableStream).pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = '';
  for (let piece = await reader.read(); !piece.done; piece = await reader.read()) {
    const lines = piece.value.split('\n');
    lines[0] = unfinished + lines[0];
    unfinished = lines.pop() as string;
    for (const line of lines) if (line.startsWith('data:')) yield JSON.parse(line.slice('data:'.length));
  }
}
