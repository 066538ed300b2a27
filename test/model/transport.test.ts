// How a reply gets from the socket to the SDK, on servers that misbehave.
import { once } from 'node:events';
import { createServer } from 'node:http';
import { setImmediate } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { callModel } from '../../src/model/call.js';
import { createModel } from '../../src/model/client.js';
import { MODEL, until } from '../support/fleet.js';
import { END, MESSAGE, optionsFor, START, serve, sse } from './support.js';

const REQUEST = { model: MODEL, max_tokens: 1, messages: [{ role: 'user', content: 'Go.' }] };
const CONTENT = [{ type: 'text', text: 'é😀' }];

describe.each([false, true])('with stream: %s', (stream) => {
  const start = { ...START, message: { ...START.message, content: CONTENT } };
  const body = Buffer.from(stream ? sse(start, ...END) : JSON.stringify({ ...MESSAGE, content: CONTENT }));
  const head = { 'content-type': stream ? 'text/event-stream' : 'application/json' };

  const callAt = (url, settings = {}, controller = new AbortController()) =>
    callModel(createModel({ ...optionsFor(url), ...settings }), REQUEST, { stream, controller, onText() {} });

  /** Ends only when the server has no response open. */
  async function call(handle, settings) {
    const controller = new AbortController();
    let open = 0;
    const url = await serve((request, response) => {
      open++;
      response.on('close', () => open--);
      request.resume().on('end', () => handle(response, () => controller.abort(), request));
    });
    const outcome = await callAt(url, settings, controller);
    await until(() => expect(open).toBe(0));
    return outcome;
  }

  const midway = (response, abort) => response.writeHead(200, head).write(body.subarray(0, 20), abort);
  const redirected = (response, abort, { url }) =>
    url.startsWith('/moved') ? midway(response, abort) : response.writeHead(307, { location: `/moved${url}` }).end();

  test.each([
    ['before the headers', (_, abort) => abort(), {}],
    ['in the body', midway, {}],
    ['after a redirect', redirected, {}],
    ['with settings whose fetch is undefined', midway, { fetch: undefined }],
  ])('a hang-up %s closes the connection', async (_, handle, settings) => {
    expect((await call(handle, settings)).setback).toMatchObject({ kind: 'aborted', unseenTokens: 1 });
  });

  test('a body that cannot be decompressed closes the connection', async () => {
    const garbled = (response) => response.writeHead(200, { ...head, 'content-encoding': 'gzip' }).write('Not gzip.');
    expect((await call(garbled)).setback).toMatchObject({ kind: 'transient', message: 'incorrect header check' });
  });

  test('a compressed body that breaks off is a passing fault', async () => {
    const broken = (response) =>
      response
        .writeHead(200, { ...head, 'content-encoding': 'gzip' })
        .write(gzipSync(body).subarray(0, 30), () => response.destroy());
    expect((await call(broken)).setback).toMatchObject({ kind: 'transient' });
  });

  test('a refused connection is not taken for a request that may be billed', async () => {
    const server = createServer().listen(0, '127.0.0.1');
    await once(server, 'listening');
    const url = `http://127.0.0.1:${server.address().port}`;
    await once(server.close(), 'close');
    const { setback } = await callAt(url);
    expect(setback).toMatchObject({ kind: 'transient', message: expect.stringContaining('ECONNREFUSED') });
    expect(setback.unseenTokens).toBeUndefined();
  });

  test('a reply is whole after early hints and a byte order mark, though it comes a byte at a time', async () => {
    const { reply } = await call(async (response) => {
      response.writeEarlyHints({ link: '</style.css>; rel=preload' });
      response.writeHead(200, head);
      for (const byte of [...Buffer.from('\ufeff'), ...body]) await setImmediate(response.write(Buffer.of(byte)));
      response.end();
    });
    expect(reply.content).toEqual(CONTENT);
  });
});
