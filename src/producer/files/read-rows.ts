import { extname } from 'node:path';
import { messageOf, refuse } from '../../core/errors.js';
import { LIMITS } from '../../core/limits.js';
import { findName, type RawRow } from './fields.js';
import { looksLikeJson, readJsonRows } from './json-rows.js';
import { Problems, refuseFrom } from './problems.js';
import { type FileRow, idOf, type RowBuilder, type RowTemplates, rowBuilder } from './row.js';
import { headOf, type Snapshot, takeSnapshot } from './snapshot.js';
import { findHeader } from './table-header.js';
import { columnsOf, readTableRows } from './table-rows.js';
import { namesIn } from './template.js';

export type { FileRow } from './row.js';

export interface RowFile {
  count: number;
  /** The names in the rows' contexts, in the file's order. */
  columns: string[];
  /** Of the file's bytes. */
  digest: string;
  /** Streams exactly the rows that were checked, as often as it is called before `close`. */
  rows(): AsyncIterable<FileRow>;
  close(): Promise<void>;
}

export interface RowFileOptions extends RowTemplates {
  /** A TurnmillError that it throws is listed among the file's problems. */
  check?: (row: FileRow) => void;
}

interface Source {
  columns: string[];
  rawRows(): AsyncIterable<RawRow>;
}

const NO_ROWS = 'There are no rows. A table needs a header with rows below it, and JSON an object for each row.';

async function openSource(snapshot: Snapshot, path: string, { prompt, attach }: RowFileOptions): Promise<Source> {
  const head = await headOf(snapshot);
  const extension = extname(path).toLowerCase();
  const isTable = ['.csv', '.tsv'].includes(extension);
  if (['.json', '.jsonl', '.ndjson'].includes(extension) || (!isTable && looksLikeJson(head))) {
    return { columns: [], rawRows: () => readJsonRows(snapshot.text(), head) };
  }
  const wanted = [...namesIn(prompt ?? '{{prompt}}'), ...namesIn(attach)];
  const header = (await findHeader(snapshot, head, wanted)) ?? refuse(NO_ROWS);
  try {
    const columns = columnsOf(header, wanted);
    const named = columns.filter((column) => !column.unnamed).map((column) => column.name);
    return { columns: named, rawRows: () => readTableRows(snapshot, header, columns) };
  } catch (thrown) {
    refuseFrom(header.line, messageOf(thrown));
  }
}

/** A row without an id is known as row-N, so it claims that name too. */
function claimId(lineById: Map<string, number>, given: string | undefined, position: number, line: number): void {
  const id = given ?? `row-${position}`;
  const earlier = lineById.get(id);
  if (earlier !== undefined) {
    const note = /^row-\d+$/.test(id) ? ' (a row without an id is named by its position)' : '';
    refuse(`The id ${JSON.stringify(id)} is also on line ${earlier}${note}. Give each row an id of its own.`);
  }
  lineById.set(id, line);
}

function checkSizes({ input, params, context }: FileRow): void {
  if (Buffer.byteLength(JSON.stringify([input, params])) > LIMITS.inputBytes) {
    refuse(`The prompt is over ${LIMITS.inputBytes / 1e6} MB. Shorten it.`);
  }
  if (Buffer.byteLength(JSON.stringify(context)) > LIMITS.contextBytes) {
    refuse(
      `The row's columns come to over ${LIMITS.contextBytes / 1e6} MB. ` +
        'Shorten them, or give a long prompt as "messages" in a JSONL file.',
    );
  }
}

/** One prompt for every row can be meant, as when tools read the row, but not when it has `{column}` in it. */
function checkBraces(prompt: string | undefined, columns: string[]): void {
  if (prompt === undefined || namesIn(prompt).length > 0) return;
  for (const [, name = ''] of prompt.matchAll(/(?<!\{)\{([^{}]+)\}/g)) {
    if (findName(columns, name) !== undefined) refuse(`The prompt has {${name}}. A column is written {{${name}}}.`);
  }
}

async function checkRows(
  source: Source,
  buildRow: RowBuilder,
  options: RowFileOptions,
  problems: Problems,
): Promise<Pick<RowFile, 'count' | 'columns'>> {
  const columns = new Set(source.columns);
  const lineById = new Map<string, number>();
  let count = 0;
  for await (const { line, read } of source.rawRows()) {
    if (++count > LIMITS.batchRows) {
      refuseFrom(line, `A batch takes ${LIMITS.batchRows.toLocaleString('en')} rows at most. Split the file.`);
    }
    try {
      const fields = read();
      claimId(lineById, idOf(fields), count, line);
      const row = await buildRow(fields, line);
      checkSizes(row);
      options.check?.(row);
      for (const name of Object.keys(row.context)) columns.add(name);
    } catch (thrown) {
      problems.add(thrown, line);
    }
  }
  if (count === 0) refuse(NO_ROWS);
  checkBraces(options.prompt, [...columns]);
  return { count, columns: [...columns] };
}

/** Checks the whole of a batch's input, `-` being standard input, and throws one error that lists its problems. */
export async function openRowFile(path: string, options: RowFileOptions = {}): Promise<RowFile> {
  const snapshot = await takeSnapshot(path);
  const problems = new Problems();
  const buildRow = rowBuilder(path, options);
  try {
    const source = await openSource(snapshot, path, options);
    const summary = await checkRows(source, buildRow, options, problems);
    async function* rows(): AsyncGenerator<FileRow> {
      for await (const { line, read } of source.rawRows()) yield buildRow(read(), line);
    }
    if (problems.isEmpty) return { ...summary, digest: snapshot.digest, rows, close: snapshot.close };
  } catch (thrown) {
    await snapshot.close();
    problems.add(thrown);
  }
  await snapshot.close();
  refuse(problems.describe(path === '-' ? 'Standard input' : path));
}
