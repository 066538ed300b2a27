import { createHash } from 'node:crypto';

/** A stream of choices that depends only on its name, so that timing cannot change what a seed means. */
export function randomFor(...name) {
  let drawn = 0;
  const next = () => createHash('md5').update(`${name} ${drawn++}`).digest().readUInt32BE() / 2 ** 32;
  const between = (low, high) => low + Math.floor(next() * (high - low + 1));
  const pick = (items) => items[between(0, items.length - 1)];
  const weighted = (table) => pick(Object.keys(table).flatMap((key) => Array(table[key].weight).fill(key)));
  return { next, between, pick, weighted };
}
