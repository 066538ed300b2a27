import { stringify } from 'csv-stringify/sync';
import { isRecord } from '../../core/input.js';
import type { Json } from '../../core/json.js';
import type { RunResult } from '../../core/result.js';
import { type Fields, foldName, toText } from './fields.js';

export interface ResultLine {
  result: RunResult;
  context: Json;
}

interface Layout {
  inputs: string[];
  /** The input column that holds the rows' ids, which makes a second one needless. */
  idColumn: string | undefined;
  outputs: string[];
  flattens: boolean;
}

/** Past this the outputs' keys are data, not a schema, and a column for each would make the file quadratic. */
const MAX_OUTPUT_COLUMNS = 1000;
const FORMULA = /^[\t\r]|^\s*[=+\-@＝＋－＠]/;
const NEGATIVE_NUMBER = /^-[.,]?\d[\d.,]*(e[+-]?\d+)?$/i;

type ResultCells = Record<string, (result: RunResult) => Json | undefined>;

const BEFORE_OUTPUT: ResultCells = { status: (result) => result.status, text: (result) => result.text };
const AFTER_OUTPUT: ResultCells = {
  'error.code': ({ error }) => error?.code,
  'error.message': ({ error }) => error?.message,
  turns: ({ turns }) => turns,
  toolErrors: ({ toolErrors }) => toolErrors,
  inputTokens: ({ usage }) => usage.inputTokens,
  outputTokens: ({ usage }) => usage.outputTokens,
  cacheReadTokens: ({ usage }) => usage.cacheReadTokens,
  cacheWriteTokens: ({ usage }) => usage.cacheWriteTokens,
  costUsd: ({ costUsd }) => costUsd,
  runId: ({ runId }) => runId,
};

function inputCells(context: Json): Map<string, Json> {
  if (isRecord(context)) return new Map(Object.entries(context as Fields));
  return new Map(context === null ? [] : [['input', context]]);
}

/** A key with a dot of its own goes in brackets, so that it cannot take the place of a nested one. */
function flatten(value: Json, path: string): [string, Json][] {
  if (!isRecord(value) || Object.keys(value).length === 0) return [[path, value]];
  return Object.entries(value as Fields).flatMap(([key, inner]) =>
    flatten(inner, /[.[]/.test(key) ? `${path}[${JSON.stringify(key)}]` : `${path}.${key}`),
  );
}

function isRowId(cell: Json | undefined, id: string): boolean {
  return toText(cell) === '' || cell === id || cell === Number(id);
}

async function surveyLayout(lines: AsyncIterable<ResultLine>, columns: string[]): Promise<Layout> {
  const inputs = new Set(columns);
  const outputs = new Set<string>();
  const filled = new Set<string>();
  const notIds = new Set<string>();
  for await (const { result, context } of lines) {
    for (const [name, cell] of inputCells(context)) {
      inputs.add(name);
      if (!isRowId(cell, result.id)) notIds.add(name);
    }
    if (result.output === null || outputs.size > MAX_OUTPUT_COLUMNS) continue;
    for (const [path, value] of flatten(result.output, 'output')) {
      outputs.add(path);
      if (value !== null) filled.add(path);
    }
  }
  const flattens = outputs.size <= MAX_OUTPUT_COLUMNS;
  const paths = [...outputs];
  // An object that is null in some rows already has columns, through its fields.
  const isNeeded = (path: string): boolean => filled.has(path) || !paths.some((other) => other.startsWith(`${path}.`));
  return {
    inputs: [...inputs],
    idColumn: [...inputs].find((name) => foldName(name) === 'id' && !notIds.has(name)),
    outputs: flattens ? paths.filter(isNeeded) : ['output'],
    flattens,
  };
}

/** Results keep their names. An input column that has one of them, in any case, becomes `input.NAME`. */
function headerOf({ inputs, idColumn, outputs }: Layout): string[] {
  const id = idColumn === undefined ? ['id'] : [];
  const results = [...id, ...Object.keys(BEFORE_OUTPUT), ...outputs, ...Object.keys(AFTER_OUTPUT)];
  const reserved = new Set(results.map((name) => name.toLowerCase()));
  const taken = new Set(inputs);
  const renamed = inputs.map((original) => {
    if (!reserved.has(original.toLowerCase())) return original;
    let name = original;
    while (taken.has(name)) name = `input.${name}`;
    taken.add(name);
    return name;
  });
  return [...renamed, ...results];
}

function cellsOf({ result, context }: ResultLine, layout: Layout): (Json | undefined)[] {
  const inputs = inputCells(context);
  const outputs = new Map(layout.flattens ? flatten(result.output, 'output') : [['output', result.output]]);
  return [
    ...layout.inputs.map((name) => (name === layout.idColumn ? result.id : inputs.get(name))),
    ...(layout.idColumn === undefined ? [result.id] : []),
    ...Object.values(BEFORE_OUTPUT).map((cell) => cell(result)),
    ...layout.outputs.map((path) => outputs.get(path)),
    ...Object.values(AFTER_OUTPUT).map((cell) => cell(result)),
  ];
}

/** csv-stringify's own guard would also turn the text "-5", as a CSV input gives it, into "'-5". */
function defuse(cell: Json | undefined): string {
  const text = toText(cell);
  return FORMULA.test(text) && !NEGATIVE_NUMBER.test(text) ? `'${text}` : text;
}

export interface TableFormat {
  /** With the byte-order mark that makes Excel read UTF-8. */
  header: string;
  format(line: ResultLine): string;
}

/** Reads the lines through once, to learn their columns. */
export async function tableFormat(
  lines: AsyncIterable<ResultLine>,
  columns: string[],
  delimiter: string,
): Promise<TableFormat> {
  const layout = await surveyLayout(lines, columns);
  // A spreadsheet may split on any of these, and what follows one must not start a cell.
  const options = { delimiter, record_delimiter: '\r\n', quoted_match: /[,;\t\r\n]/ };
  const toRecord = (cells: (Json | undefined)[]): string => stringify([cells.map(defuse)], options);
  return { header: `\ufeff${toRecord(headerOf(layout))}`, format: (line) => toRecord(cellsOf(line, layout)) };
}
