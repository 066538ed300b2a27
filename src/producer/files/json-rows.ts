import { LIMITS } from '../../core/limits.js';
import { countLineFeeds } from './bytes.js';
import { endOfString, parseRow } from './exact-json.js';
import type { RawRow } from './fields.js';
import { refuseFrom } from './problems.js';

/** Far past any row that could be sent, escapes included. It bounds memory when a row never ends. */
const MAX_ROW_CHARS = 2 * LIMITS.inputBytes;

function rowAt(line: number, json: string): RawRow {
  return { line, read: () => parseRow(json) };
}

function checkLength(line: number, json: string): void {
  if (json.length > MAX_ROW_CHARS) refuseFrom(line, `The row is over ${MAX_ROW_CHARS / 1e6} MB. Shorten it.`);
}

/** Only LF ends a line: U+2028 and U+2029 are legal inside a JSON string. */
async function* readLines(pieces: AsyncIterable<string>): AsyncGenerator<RawRow> {
  let line = 1;
  let json = '';
  for await (const piece of pieces) {
    const [continued, ...started] = piece.split('\n');
    json += continued;
    checkLength(line, json);
    for (const next of started) {
      // Trimming also drops the byte-order marks of files that were joined together.
      if (json.trim() !== '') yield rowAt(line, json.trim());
      json = next;
      line++;
    }
  }
  if (json.trim() !== '') yield rowAt(line, json.trim());
}

/** Finds where an object ends, across pieces of text. */
class ObjectScanner {
  private depth = 0;
  private inString = false;
  private startsEscaped = false;

  /** The index after the object's last brace, or -1 when it goes on in the next piece. */
  findEnd(piece: string, from: number): number {
    const text = this.startsEscaped ? ` ${piece.slice(1)}` : piece;
    this.startsEscaped = false;
    for (let at = from; at < text.length; ) {
      if (this.inString) {
        at = endOfString(text, at);
        if (at === -1) {
          this.startsEscaped = endOfString(`${text}"`, text.length) === -1;
          return -1;
        }
        this.inString = false;
        continue;
      }
      const char = text[at++];
      if (char === '"') this.inString = true;
      else if (char === '{') this.depth++;
      else if (char === '}' && --this.depth === 0) return at;
    }
    return -1;
  }
}

/** The objects of an array, or objects that follow one another over many lines, as jq prints them. */
async function* readObjects(pieces: AsyncIterable<string>): AsyncGenerator<RawRow> {
  const scanner = new ObjectScanner();
  let line = 1;
  let json = '';
  let inArray = false;
  for await (const piece of pieces) {
    for (let at = 0; at < piece.length; ) {
      const char = piece.charAt(at);
      if (json !== '' || char === '{') {
        const end = scanner.findEnd(piece, at);
        json += piece.slice(at, end === -1 ? undefined : end);
        checkLength(line, json);
        if (end === -1) break;
        yield rowAt(line, json);
        line += countLineFeeds(json);
        json = '';
        at = end;
        continue;
      }
      if (char === '\n') line++;
      else if (char === (inArray ? ']' : '[')) inArray = !inArray;
      else if (!/[\s,]/.test(char)) {
        refuseFrom(line, `Found ${JSON.stringify(char)} where a row should start. Write each as {"prompt": "…"}.`);
      }
      at++;
    }
  }
  if (json !== '') refuseFrom(line, 'The row never ends. Look for a missing quote or brace, or a file cut short.');
  if (inArray) refuseFrom(line, 'The array has no closing "]". If the file was cut short, export it again.');
}

export function looksLikeJson(head: string): boolean {
  return /^(\{|\[\s*([[\]{"]|$))/.test(head);
}

/** The first characters decide, since people put JSON Lines in .json files and arrays in .jsonl files. */
export function readJsonRows(pieces: AsyncIterable<string>, head: string): AsyncIterable<RawRow> {
  return /^(\[|\{\s*\n)/.test(head) ? readObjects(pieces) : readLines(pieces);
}
