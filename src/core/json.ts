import { createHash } from 'node:crypto';
import { type Json, parseJson, stringifyJson } from './exact-json.js';

export { ExactNumber, type Json, parseJson, stringifyJson } from './exact-json.js';

/** A tool's value as it is stored: a date or a BigInt is text, a set a list, and a map an object or its entries. */
export type AsJson<T> = unknown extends T
  ? Json
  : T extends Json
    ? T
    : T extends bigint | ArrayBuffer | ArrayBufferView
      ? string
      : T extends { toJSON(): infer Written }
        ? Written
        : T extends ReadonlySet<infer Item>
          ? AsJson<Item>[]
          : T extends ReadonlyMap<infer Key, infer Value>
            ? Key extends string
              ? Record<Key, AsJson<Value>>
              : [AsJson<Key>, AsJson<Value>][]
            : { [Field in keyof T]: AsJson<T[Field]> };

/** 128 bits of SHA-256, safe in any key, file name or header. */
export function digest(text: string): string {
  return createHash('sha256').update(text).digest('hex').slice(0, 32);
}

/** JSON without lone surrogates, which the API and Redis's JSON parser both refuse. */
export function toWellFormedJson(value: unknown): string {
  const text = stringifyJson(value);
  if (!text.includes('\\ud')) return text;
  return text.replace(/\\(?:ud[89a-f][0-9a-f]{2}|.)/g, (escaped) => (escaped.length > 2 ? '\ufffd' : escaped));
}

function isWellFormed(value: unknown): boolean {
  if (typeof value === 'string') return value.isWellFormed();
  if (typeof value !== 'object' || value === null) return true;
  if (Array.isArray(value)) return value.every(isWellFormed);
  for (const name in value) if (!name.isWellFormed() || !isWellFormed(value[name as never])) return false;
  return true;
}

/** A value that was read from JSON, as it will be read back once it has been stored. */
export function wellFormed<T>(value: T): T {
  return isWellFormed(value) ? value : parseJson<T>(toWellFormedJson(value));
}

function sortedKeys(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(sortedKeys);
  if (typeof value !== 'object' || value === null || Object.getPrototypeOf(value) !== Object.prototype) return value;
  const entries = Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1));
  return entries.map(([name, inner]) => ({ [name]: sortedKeys(inner) }));
}

/** The same for equal values, whatever the order of their keys. */
export const equalityKey = (value: unknown): string => stringifyJson(sortedKeys(value));
