import { ToolError } from '@anthropic-ai/sdk/lib/tools/ToolError';
import { type CallToolRequest, type CallToolResult, ProtocolError } from '@modelcontextprotocol/client';
import { neverConnected } from '../../core/errors.js';
import { MAY_HAVE_HAPPENED } from '../../core/outcome.js';
import { RetryLater, type ToolContext } from '../../core/tool.js';
import { statusOf } from './http.js';
import type { Server } from './options.js';
import type { Redact } from './secrets.js';
import { Session } from './session.js';

/** The call's signal carries the tool's own timeout. */
const NO_TIMEOUT = 2 ** 31 - 1;
/** JSON-RPC's invalid request, unknown method and invalid parameters. */
const REFUSALS = [-32600, -32601, -32602];
/** The protocol says 404 for an unknown session. Many servers, the reference one among them, say 400. */
const SESSION_GONE = [400, 404];
const TURNED_AWAY = [...SESSION_GONE, 401, 403, 405, 413, 429];

type Call = CallToolRequest['params'];

/** What a server's tools share in one process: a session that is opened on demand, and replaced when it is lost. */
export class Connection {
  private session?: Session;
  private users = 0;

  constructor(
    private readonly server: Server,
    private readonly redact: Redact,
  ) {}

  retain(): void {
    this.users++;
  }

  async release(): Promise<void> {
    if (--this.users <= 0) await this.session?.close();
  }

  /** Sends a call again only when the server surely did not run it. */
  async call(call: Call, context: ToolContext, isRepeat = false): Promise<CallToolResult> {
    const { signal } = context;
    signal.throwIfAborted();
    if (!this.session?.usable) this.session = new Session(this.server);
    const { session } = this;
    let sent = false;
    session.calls++;
    try {
      await session.ready;
      sent = true;
      return await session.client.callTool(call, {
        signal,
        timeout: NO_TIMEOUT,
        onprogress: ({ progress, total = null, message }) =>
          context.progress({ progress, total, message: message === undefined ? null : this.redact(message) }),
      });
    } catch (error) {
      const status = statusOf(error);
      const expired = sent && SESSION_GONE.includes(status);
      // Some servers meet a lost session with another status, and would then fail every later call.
      if (!sent || (status > 0 && status !== 429)) session.usable = false;
      signal.throwIfAborted();
      if (expired && !isRepeat) return this.call(call, context, true);
      throw this.verdict(error, session.explain(error), sent);
    } finally {
      // Closing it under other calls would turn their plain refusals into unknown outcomes.
      if (--session.calls === 0 && !session.usable) void session.close();
    }
  }

  private verdict(error: unknown, detail: string, sent: boolean): Error {
    const subject = `The MCP server "${this.server.name}"`;
    const status = statusOf(error);
    const handshakeOutage = !sent && (status >= 500 || error instanceof TypeError);
    if (neverConnected(error) || status === 429 || handshakeOutage) {
      return new RetryLater({ reason: `${subject} is not available (${detail}).` });
    }
    if (!sent || TURNED_AWAY.includes(status)) {
      return new Error(`${subject} did not take the call, so it was not run (${detail}).`);
    }
    if (error instanceof ProtocolError && REFUSALS.includes(error.code)) return new ToolError(detail);
    return new Error(`${subject} gave no result (${detail}). ${MAY_HAVE_HAPPENED}`);
  }
}
