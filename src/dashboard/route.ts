import type { Context } from 'hono';
import type { z } from 'zod';
import { checkOptions } from '../config/check.js';
import type { Mill } from '../producer/mill.js';
import type { Logger } from '../telemetry/logger.js';
import type { Routes } from './contract.js';
import { Refusal } from './errors.js';

export interface Services {
  mill: Mill;
  readOnly: boolean;
  log: Logger;
}

export interface Call<Input> extends Services {
  context: Context;
  /** The query of a GET, or the body of a POST. */
  input: Input;
  /** The path's first parameter. */
  id: string;
}

export interface Route<Output = unknown> {
  summary: string;
  input: z.ZodObject;
  /** For JSON its schema, and otherwise the media types. */
  output: z.ZodType | string[];
  status?: 202;
  /** It takes an Idempotency-Key, as its input's `id`. */
  keyed?: true;
  /** It takes prompts, and so a large body. */
  large?: true;
  handle(call: Call<never>): Promise<Output | Response>;
}

/** The compiler holds the routes to the contract. */
export type RouteTable<Prefix extends string = string> = {
  [Name in keyof Routes as Name extends `${string} /api/${Prefix}` ? Name : never]: Route<Routes[Name]['response']>;
};

export function route<Input extends z.ZodObject, Output>(
  spec: Omit<Route, 'input' | 'handle'> & { input: Input },
  handle: (call: Call<z.output<Input>>) => Promise<Output>,
): Route<Exclude<Output, Response>> {
  return { ...spec, handle } as Route<Exclude<Output, Response>>;
}

const BODY_BYTES = { small: 64_000, large: 32_000_000 };

async function readBytes({ body, headers }: Request, most: number): Promise<Buffer> {
  const tooLarge = new Refusal('too_large', `The body is over ${most} bytes. Send less at once.`);
  const declared = Number(headers.get('content-length') ?? 0);
  if (declared > most) throw tooLarge;
  const chunks: Uint8Array[] = [];
  let size = 0;
  for await (const chunk of body ?? []) {
    size += chunk.length;
    if (size > most) throw tooLarge;
    chunks.push(chunk);
  }
  if (size < declared)
    throw new Error('The body was read before it got here. Mount the dashboard before body parsers.');
  return Buffer.concat(chunks);
}

/** A form cannot be sent as JSON, nor can another site's script send that without the browser's asking first. */
async function readBody({ req }: Context, { large }: Route): Promise<unknown> {
  const type = req.header('content-type');
  const notJson = new Refusal('unsupported_media_type', 'Send JSON, with "Content-Type: application/json".');
  if (type !== undefined && !/^application\/json\s*(;|$)/i.test(type)) throw notJson;
  const bytes = await readBytes(req.raw, BODY_BYTES[large ? 'large' : 'small']);
  if (bytes.length === 0) return {};
  if (type === undefined) throw notJson;
  try {
    return JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(bytes));
  } catch (error) {
    throw new Refusal('invalid_input', `The body is not JSON in UTF-8: ${(error as Error).message}.`);
  }
}

/** A parameter that is empty, as a form's unused field is, counts as absent. */
function readQuery({ req }: Context): unknown {
  const given = Object.entries(req.queries()).filter(([, values]) => values.join('') !== '');
  return Object.fromEntries(given.map(([name, values]) => [name, values.length > 1 ? values : values[0]]));
}

export async function readInput(context: Context, spec: Route): Promise<Record<string, unknown>> {
  const isPost = context.req.method === 'POST';
  const given = isPost ? await readBody(context, spec) : readQuery(context);
  checkOptions(isPost ? 'Body' : 'Query', spec.input, given, 'invalid_input');
  const input = spec.input.parse(given);
  const id = (spec.keyed && context.req.header('idempotency-key')) || input.id;
  if (id !== (input.id ?? id)) throw new Refusal('invalid_input', 'The Idempotency-Key and the id differ. Send one.');
  if (id === '.' || id === '..') throw new Refusal('invalid_input', `No URL can name the id "${id}". Choose another.`);
  return spec.keyed ? { ...input, id } : input;
}
