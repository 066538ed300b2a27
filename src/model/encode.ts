import type { Anthropic } from '@anthropic-ai/sdk';
import type { Message } from '../core/input.js';
import { ExactNumber, stringifyJson } from '../core/json.js';
import { onceFor } from '../core/once.js';
import type { ModelRequest } from '../core/request.js';
import { activeTrace } from '../telemetry/spans.js';
import type { Model } from './client.js';

type Request = Partial<ModelRequest> & Pick<ModelRequest, 'messages'>;

const OPENING = '{"messages":[';
const GROWTH = 1.5;
const FIRST_BYTES = 16_384;
const MOST_BYTES_OF_A_CHAR = 3;
/** The SDK renames `output_format`, and sends three fields as headers. */
const LEFT_OUT = new Set(['messages', 'output_format', 'betas', 'user_profile_id', 'workspace_id']);

const identityOf = (message: Message): object => (typeof message.content === 'object' ? message.content : message);

/** An agent's tools and system prompt are most of a short request, and the same in every one. */
const listJson = onceFor((list: unknown[]): string => stringifyJson(list));

/** All that follows the messages. */
function restOf(request: Request): string {
  const { output_format: format } = request;
  const fields = format ? { ...request, output_config: { ...request.output_config, format } } : request;
  let rest = ']';
  for (const [name, value] of Object.entries(fields)) {
    const json = !LEFT_OUT.has(name) && (Array.isArray(value) ? listJson(value) : stringifyJson(value));
    if (json) rest += `,${JSON.stringify(name)}:${json}`;
  }
  return `${rest}}`;
}

/** Encodes the requests of one run. History only grows, so each is written over the end of the one before. */
export class RequestEncoder {
  private bytes = Buffer.allocUnsafe(FIRST_BYTES);
  /** The messages that the bytes hold, and where each ends. */
  private readonly written: { identity: object; end: number }[] = [];

  /** The body that the SDK would send, but with exact numbers. Its bytes last until the next call. */
  encode(request: Request): Buffer {
    const { messages } = request;
    const written = this.written;
    const firstNew = messages.findIndex((message, index) => written[index]?.identity !== identityOf(message));
    written.length = firstNew < 0 ? messages.length : firstNew;
    let end = written.at(-1)?.end ?? this.write(OPENING, 0);
    for (const message of messages.slice(written.length)) {
      end = this.write((written.length > 0 ? ',' : '') + stringifyJson(message), end);
      written.push({ identity: identityOf(message), end });
    }
    end = this.write(restOf(request), end);
    return this.bytes.subarray(0, end);
  }

  private write(text: string, at: number): number {
    const surelyFits = at + text.length * MOST_BYTES_OF_A_CHAR <= this.bytes.length;
    const end = surelyFits ? 0 : at + Buffer.byteLength(text);
    if (end > this.bytes.length) {
      const larger = Buffer.allocUnsafe(Math.ceil(end * GROWTH));
      this.bytes.copy(larger, 0, 0, at);
      this.bytes = larger;
    }
    return at + this.bytes.write(text, at);
  }
}

export const asBody = (body: Buffer | string): Anthropic.RequestOptions => ({
  body,
  headers: { 'content-type': 'application/json' },
});

function holdsExactNumber(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return false;
  return value instanceof ExactNumber || Object.values(value).some(holdsExactNumber);
}

/**
 * Takes the encoding over from the SDK where that is quicker, or where the SDK would put a number in quotes. A client
 * that parses the body again would round it, so there the quotes are what keeps its digits.
 */
export function bodyOptions(
  { isLean, cloud }: Model,
  request: Request,
  encoder: RequestEncoder = new RequestEncoder(),
): Anthropic.RequestOptions | undefined {
  // The SDK's span takes the model and the other settings from the body, and cannot read bytes.
  if (isLean && !activeTrace()) return asBody(encoder.encode(request));
  return cloud?.partner || !holdsExactNumber(request.messages) ? undefined : asBody(encoder.encode(request).toString());
}
