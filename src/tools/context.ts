import { completionToken } from '../core/completion.js';
import { digest, type Json } from '../core/json.js';
import type { ToolCall, ToolContext } from '../core/tool.js';
import type { Logger } from '../telemetry/logger.js';

export interface ContextSource {
  call: ToolCall;
  runId: string;
  group?: string;
  /** Tells this run from any other that has had its id. */
  runStamp: string;
  /** Signs the run's completion tokens. */
  secret: string;
  context: Json;
  controller: AbortController;
  log: Logger;
  progress(update: Json): void;
}

const SOURCE = Symbol('source');

type Source = ContextSource & { callLog?: Logger };

interface Sourced {
  /** A function, because printing with `%o` would show an object's fields, and the secret is one. */
  [SOURCE](): Source;
}

function lazy(make: (source: Source) => unknown): PropertyDescriptor {
  return {
    enumerable: true,
    configurable: true,
    get(this: Sourced) {
      return make(this[SOURCE]());
    },
  };
}

/**
 * The costly fields are made only for a tool that reads them. All contexts share these getters, because getters of its
 * own would keep a call's data alive until the next full garbage collection.
 */
const COSTLY_FIELDS = Object.entries({
  signal: lazy(({ controller }) => controller.signal),
  idempotencyKey: lazy(({ runStamp, runId, call }) => digest(JSON.stringify([runStamp, runId, call.id]))),
  token: lazy(({ secret, runId, call }) => completionToken(secret, runId, call.id)),
  log: lazy((source) => {
    source.callLog ??= source.log.child({ runId: source.runId, callId: source.call.id, tool: source.call.name });
    return source.callLog;
  }),
});

export function createContext(source: ContextSource): ToolContext {
  const { runId, group, context, progress } = source;
  const given = Object.defineProperty({ runId, group, context, resource: undefined, progress }, SOURCE, {
    value: () => source,
    // A proxy may wrap only what is configurable.
    configurable: true,
  });
  for (const [name, field] of COSTLY_FIELDS) Object.defineProperty(given, name, field);
  return given as ToolContext;
}
