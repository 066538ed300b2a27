import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { Batches, type BatchOptions, type StoredBatch } from './batches.js';
import { ApiError, asApiError } from './errors.js';
import { Files, type StoredFile } from './files.js';
import { sendError, serveRoute, targetOf } from './http.js';
import { Journal, type RecordedRequest, type Stats } from './journal.js';
import { type Limits, RateLimiter } from './limits.js';
import { countTokens, serveMessage } from './messages.js';
import { Responder, type ResponderOptions } from './responder.js';
import { newId } from './wire.js';

export interface ScriptedModelOptions extends ResponderOptions {
  /** By default, any free one. */
  port?: number;
  /** `false` leaves `requests` empty, for benchmarks. */
  record?: boolean;
  /** Writes each event of a stream on its own, this far apart. */
  chunkDelayMs?: number;
  limits?: Limits;
  batches?: BatchOptions;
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
  /** Oldest first. */
  batches: StoredBatch[];
  /** Those uploaded and not deleted. */
  files: StoredFile[];
  /** Ends open connections too. */
  close(): Promise<void>;
}

export async function startScriptedModel(options: ScriptedModelOptions): Promise<ScriptedModel> {
  const journal = new Journal(options.record ?? true);
  const files = new Files();
  const responder = new Responder(options, journal, files);
  const batches = new Batches(options.batches ?? {}, responder, journal);
  const routes = [countTokens, ...batches.routes, ...files.routes];
  const lane = {
    responder,
    limiter: options.limits && new RateLimiter(options.limits),
    chunkDelayMs: options.chunkDelayMs,
  };

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const entry = targetOf(request) === 'POST /v1/messages' ? journal.open({}, request.headers) : undefined;
    response.setHeader('request-id', newId('req'));
    try {
      if (!request.headers['x-api-key'] && !request.headers.authorization) {
        throw new ApiError(401, { message: 'An API key is required.' });
      }
      if (entry) await serveMessage(request, response, entry, lane);
      else await serveRoute(routes, request, response);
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
    batches: batches.stored,
    files: files.stored,
    close: () =>
      new Promise((resolve) => {
        batches.close();
        server.close(() => resolve());
        server.closeAllConnections();
      }),
  };
}
