import { createHash } from 'node:crypto';

/** Drains the chunks, handing each to `store`, and gives 128 bits of their SHA-256. */
export async function digestChunks(
  chunks: AsyncIterable<Buffer>,
  store?: (chunk: Buffer) => Promise<void>,
): Promise<string> {
  const hash = createHash('sha256');
  for await (const chunk of chunks) {
    hash.update(chunk);
    await store?.(chunk);
  }
  return hash.digest('hex').slice(0, 32);
}

export function countLineFeeds(text: string): number {
  let count = 0;
  for (let at = text.indexOf('\n'); at !== -1; at = text.indexOf('\n', at + 1)) count++;
  return count;
}
