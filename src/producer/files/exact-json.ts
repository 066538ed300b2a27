import { messageOf, refuse } from '../../core/errors.js';
import { isRecord, isTooDeep } from '../../core/input.js';
import { LIMITS } from '../../core/limits.js';
import type { Fields, RowFields } from './fields.js';

/** The index after the quote that closes the string in which `from` lies, or -1. */
export function endOfString(json: string, from: number): number {
  for (let quote = json.indexOf('"', from); quote !== -1; quote = json.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (json[quote - backslashes - 1] === '\\') backslashes++;
    if (backslashes % 2 === 0) return quote + 1;
  }
  return -1;
}

function significantDigits(number: string): string {
  const digits = number.replace(/e.*|\D/gi, '');
  return digits.slice(Math.max(0, digits.search(/[1-9]/)), digits.search(/[1-9]0*$/) + 1);
}

function isRespelled(number: string): boolean {
  return String(Number(number)) !== number;
}

function losesDigits(number: string): boolean {
  const value = Number(number);
  if (Math.abs(value) > Number.MAX_SAFE_INTEGER) return true;
  return isRespelled(number) && significantDigits(String(value)) !== significantDigits(number);
}

/** Parses valid JSON again with the chosen numbers as text. Gives nothing when there are none. */
function withNumbersAsText(json: string, isChosen: (number: string) => boolean): Fields | undefined {
  const tokens = /"|-?\d[\d.eE+-]*/g;
  let quoted = '';
  let copied = 0;
  for (let token = tokens.exec(json); token; token = tokens.exec(json)) {
    if (token[0] === '"') {
      tokens.lastIndex = endOfString(json, tokens.lastIndex);
    } else if (isChosen(token[0])) {
      quoted += `${json.slice(copied, token.index)}"${token[0]}"`;
      copied = tokens.lastIndex;
    }
  }
  return copied === 0 ? undefined : JSON.parse(quoted + json.slice(copied));
}

/**
 * Parses one row, keeping every digit of its numbers. Node 20 does not show a reviver the source text, and lossless
 * parsers written in JavaScript take hundreds of megabytes for a row that holds a document in base64.
 */
export function parseRow(json: string): RowFields {
  let parsed: unknown;
  try {
    parsed = JSON.parse(json);
  } catch (thrown) {
    refuse(`The row is not valid JSON (${messageOf(thrown).replace(/[\p{Cc}\s]+/gu, ' ')}). Correct or delete it.`);
  }
  if (!isRecord(parsed)) refuse('The row is not a JSON object. Write it as {"prompt": "…"}.');
  if (isTooDeep(parsed)) refuse(`The row is nested over ${LIMITS.nesting} levels deep. Flatten it.`);
  const values = withNumbersAsText(json, losesDigits) ?? (parsed as Fields);
  return { values, spelled: withNumbersAsText(json, isRespelled) ?? values };
}
