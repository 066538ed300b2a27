import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { sendMessage, sendRaw, streamMessage } from './delivery.js';
import { ApiError, asApiError } from './errors.js';
import { MEGABYTE, readJson, sendError } from './http.js';
import { Journal, type RecordedRequest, type Stats } from './journal.js';
import { Responder, type ResponderOptions } from './responder.js';
import { scriptError } from './script.js';
import { newId } from './wire.js';

const MAX_REQUEST_BYTES = 32 * MEGABYTE;

export interface ScriptedModelOptions extends ResponderOptions {
  /** By default, any free one. */
  port?: number;
  /** `false` leaves `requests` empty, for benchmarks. */
  record?: boolean;
  /** Writes each event of a stream on its own, this far apart. */
  chunkDelayMs?: number;
}

export interface ScriptedModel {
  url: string;
  /** Pins the address and the credentials, so that none is taken from the environment. */
  clientOptions: { baseURL: string; apiKey: string; authToken: null };
  /** Every request for a message, live or in a batch, in order. */
  requests: RecordedRequest[];
  /** The message of every error given for a broken rule of the protocol. */
  refusals: string[];
  stats: Stats;
  /** Ends open connections too. */
  close(): Promise<void>;
}

export async function startScriptedModel(options: ScriptedModelOptions): Promise<ScriptedModel> {
  const journal = new Journal(options.record ?? true);
  const responder = new Responder(options, journal);

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const route = `${request.method} ${request.url?.split('?')[0]}`;
    const entry = route === 'POST /v1/messages' ? journal.open({}, request.headers) : undefined;
    response.setHeader('request-id', newId('req'));
    try {
      if (!request.headers['x-api-key'] && !request.headers.authorization) {
        throw new ApiError(401, { message: 'x-api-key header is required' });
      }
      if (!entry) throw new ApiError(404, { message: `The scripted model does not serve ${route}.` });
      entry.body = (await readJson(request, MAX_REQUEST_BYTES)) as RecordedRequest['body'];
      const answer = await responder.answer(entry);
      if (answer.kind === 'expired') throw scriptError('fault.expired() is only for requests in a Message Batch.');
      if (answer.kind === 'raw') sendRaw(response, answer);
      else if (entry.body.stream) await streamMessage(response, answer.message, answer, options.chunkDelayMs);
      else sendMessage(response, answer.message, answer);
    } catch (thrown) {
      const error = asApiError(thrown);
      journal.fail(error, entry);
      if (response.headersSent) response.destroy();
      else sendError(response, error);
    }
  }

  // Idle connections stay open: closing one races with the client's next request on it.
  const server = createServer({ keepAliveTimeout: 0 }, serve);
  await once(server.listen({ host: '127.0.0.1', port: options.port ?? 0, backlog: 4096 }), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return {
    url,
    clientOptions: { baseURL: url, apiKey: 'scripted-model-key', authToken: null },
    requests: journal.requests,
    refusals: journal.refusals,
    stats: journal.stats,
    close: () =>
      new Promise((resolve) => {
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
