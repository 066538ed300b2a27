import { randomUUID } from 'node:crypto';
import { type FileHandle, open, unlink } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { refuse, TurnmillError } from '../../core/errors.js';
import { chunksAt, chunksOf, countLineFeeds, digestChunks } from './bytes.js';
import { errnoOf, reasonOf, refuseFrom } from './problems.js';

const NOT_UTF8 =
  'The file is not UTF-8 text. Save it again: in Excel as "CSV UTF-8", in an editor with the encoding UTF-8.';

/** A private copy of an input, which reads the same however often and whatever happens to the original. */
export interface Snapshot {
  digest: string;
  /** From the start, in pieces, without a byte-order mark. */
  text(): AsyncIterable<string>;
  close(): Promise<void>;
}

function refuseCopy(thrown: unknown): never {
  refuse(`Cannot keep a working copy of the input in ${tmpdir()}: ${reasonOf(thrown)}. Set TMPDIR to another folder.`);
}

/** The file loses its name before it holds anything, so the system reclaims it however the process ends. */
async function openNamelessFile(): Promise<FileHandle> {
  const path = join(tmpdir(), `turnmill-${randomUUID()}`);
  const file = await open(path, 'wx+', 0o600);
  await unlink(path);
  return file;
}

async function* decode(file: FileHandle, fatal: boolean): AsyncGenerator<string> {
  const decoder = new TextDecoder('utf-8', { fatal });
  for await (const chunk of chunksOf(file, 0)) yield decoder.decode(chunk, { stream: true });
  yield decoder.decode();
}

async function firstGarbledLine(file: FileHandle): Promise<number> {
  let line = 1;
  for await (const text of decode(file, false)) {
    const [before = '', after] = text.split('\ufffd', 2);
    line += countLineFeeds(before);
    if (after !== undefined) break;
  }
  return line;
}

async function* textOf(file: FileHandle): AsyncGenerator<string> {
  try {
    yield* decode(file, true);
  } catch (thrown) {
    if (errnoOf(thrown) !== 'ERR_ENCODING_INVALID_ENCODED_DATA') throw thrown;
    refuseFrom(await firstGarbledLine(file), NOT_UTF8);
  }
}

/** The first piece of text that is more than white space, which is enough to tell the format. */
export async function headOf(snapshot: Snapshot): Promise<string> {
  for await (const text of snapshot.text()) {
    // UTF-16 without a byte-order mark can be valid UTF-8, with a NUL beside each letter.
    if (text.slice(0, 4).includes('\0')) refuseFrom(1, NOT_UTF8);
    if (text.trim() !== '') return text.trimStart();
  }
  return '';
}

export async function takeSnapshot(path: string): Promise<Snapshot> {
  if (path === '-' && process.stdin.isTTY) refuse('Nothing is piped to standard input. Pipe rows in, or name a file.');
  const copy = await openNamelessFile().catch(refuseCopy);
  try {
    const source = path === '-' ? process.stdin : chunksAt(path);
    const digest = await digestChunks(source, (chunk) => copy.writeFile(chunk).catch(refuseCopy));
    return { digest, text: () => textOf(copy), close: () => copy.close() };
  } catch (thrown) {
    await copy.close();
    if (thrown instanceof TurnmillError) throw thrown;
    refuse(`Cannot read ${path}: ${reasonOf(thrown)}. Name a CSV, TSV, JSONL or JSON file, or - for standard input.`);
  }
}
