import { createHash } from 'node:crypto';

const MAX_CHARS = 64;
const HASHED = /-[\da-f]{12}$/;

/** Depends on no other tool, so a new one renames none. A name that only looks hashed is hashed too. */
export function aliasOf(server: string, tool: string): string {
  const plain = `${server}__${tool}`;
  const legal = plain.replace(/[^\w-]/g, '_');
  if (legal === plain && plain.length <= MAX_CHARS && !HASHED.test(plain)) return plain;
  const suffix = `-${createHash('sha256').update(JSON.stringify(tool)).digest('hex').slice(0, 12)}`;
  return legal.slice(0, MAX_CHARS - suffix.length) + suffix;
}
