import { constants } from 'node:fs';
import { access, rm, stat } from 'node:fs/promises';
import { dirname, extname, sep } from 'node:path';
import { refuse } from '../../core/errors.js';
import { toWellFormedJson } from '../../core/json.js';
import { chunksAt, digestChunks } from './bytes.js';
import { errnoOf, reasonOf } from './problems.js';
import { replaceFile } from './replace-file.js';
import { type ResultLine, type TableFormat, tableFormat } from './result-table.js';

export type { ResultLine } from './result-table.js';

export interface WriteOptions {
  /** Called twice for CSV and TSV, whose columns are those of the first pass. */
  lines: () => AsyncIterable<ResultLine>;
  /** The input's columns, in order. Any others that the contexts have follow them. */
  columns?: string[];
  partial: boolean;
  /** The last word before `target` is replaced. If it throws, nothing is. */
  beforeRename?: (target: string, digest: string) => Promise<void>;
}

const PARTIAL = '.partial';
const CHUNK_CHARS = 64 * 1024;

/** Nothing for JSON Lines. */
function delimiterFor(path: string): string | undefined {
  const extension = extname(path).toLowerCase();
  if (extension === '.jsonl' || extension === '.ndjson') return undefined;
  if (extension === '.csv') return ',';
  if (extension === '.tsv') return '\t';
  refuse(`Cannot tell what format to write ${path} in. End its name with .jsonl, .ndjson, .csv or .tsv.`);
}

export async function checkResultPath(path: string): Promise<void> {
  for (const target of [path, path + PARTIAL]) {
    const existing = await stat(target).catch((thrown: unknown) => {
      if (errnoOf(thrown) !== 'ENOENT') refuse(`Cannot write ${target}: ${reasonOf(thrown)}. Choose another path.`);
    });
    if (target.endsWith(sep) || (existing && !existing.isFile())) {
      refuse(`${target} is a folder or a device. Name a file for the results, such as results.csv.`);
    }
  }
  delimiterFor(path);
  await access(dirname(path), constants.W_OK | constants.X_OK).catch((thrown: unknown) =>
    refuse(`Cannot write in the folder ${dirname(path)}: ${reasonOf(thrown)}. Create it, or choose another.`),
  );
}

/** The digest that `writeResults` gave for the same bytes, or nothing when there is no such file. */
export async function fileDigest(path: string): Promise<string | undefined> {
  try {
    return await digestChunks(chunksAt(path));
  } catch (thrown) {
    if (errnoOf(thrown) === 'ENOENT') return undefined;
    refuse(`Cannot read ${path}: ${reasonOf(thrown)}. Choose another path.`);
  }
}

/** Without a line feed. Unicode's own line breaks are escaped, because some readers split on them. */
export function toJsonLine({ result, context }: ResultLine): string {
  return toWellFormedJson({ ...result, input: context }).replace(
    /[\u0085\u2028\u2029]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

/** Writes to `path` when the results are whole, and otherwise to `path.partial`. Gives the path written. */
export async function writeResults(path: string, options: WriteOptions): Promise<{ path: string; count: number }> {
  const delimiter = delimiterFor(path);
  const { header, format }: TableFormat = delimiter
    ? await tableFormat(options.lines(), options.columns ?? [], delimiter)
    : { header: '', format: (line) => `${toJsonLine(line)}\n` };
  let count = 0;

  async function* chunks(): AsyncGenerator<Buffer> {
    let text = header;
    for await (const line of options.lines()) {
      text += format(line);
      count++;
      if (text.length < CHUNK_CHARS) continue;
      yield Buffer.from(text);
      text = '';
    }
    yield Buffer.from(text);
  }

  const suffix = options.partial ? PARTIAL : '';
  await replaceFile(path, suffix, chunks(), options.beforeRename);
  if (!options.partial) await rm(path + PARTIAL, { force: true });
  return { path: path + suffix, count };
}
