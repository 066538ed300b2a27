import { refuse } from '../../core/errors.js';
import { describeMissingColumns, findName, ID_NAMES, type RawRow, type RowFields } from './fields.js';
import type { Snapshot } from './snapshot.js';
import type { Header } from './table-header.js';
import { hasUnclosedQuote, isBlank, readRecords, type TableRecord, UNCLOSED_QUOTE } from './table-records.js';

export interface Column {
  name: string;
  /** The header left it blank, so it counts only in rows that have something in it. */
  unnamed: boolean;
}

/** Gives each column a name of its own, and refuses a header that lacks or repeats one that is needed. */
export function columnsOf(header: Header, wanted: string[]): Column[] {
  const titles = header.cells.map((cell) => cell.trim());
  const missing = wanted.filter((name) => findName(titles, name) === undefined);
  if (missing.length > 0) {
    const hint = header.matches === 0 ? ' If the header is further down, delete the lines above it.' : '';
    refuse(describeMissingColumns(missing, titles.filter(Boolean)) + hint);
  }
  const standard = new Map([...ID_NAMES, 'prompt'].map((name) => [findName(titles, name), name]));
  const taken = new Set<string>();
  return titles.map((title, index) => {
    const base = standard.get(title) ?? (title || `column ${index + 1}`);
    let name = base;
    for (let copy = 2; taken.has(name); copy++) name = `${base} (${copy})`;
    taken.add(name);
    return { name, unnamed: title === '' };
  });
}

function toFields(record: TableRecord, header: Header, columns: Column[]): RowFields {
  const { cells } = record;
  if (hasUnclosedQuote(record)) refuse(UNCLOSED_QUOTE);
  if (cells.length > columns.length || columns.slice(cells.length).some((column) => !column.unnamed)) {
    refuse(
      `The row has ${cells.length} ${cells.length === 1 ? 'cell' : 'cells'} and the header ${columns.length}. ` +
        `Give it a cell for each column, and quote any that holds ${JSON.stringify(header.dialect.delimiter)} ` +
        'or a line break.',
    );
  }
  if (cells.every((cell, index) => cell.trim() === header.cells[index]?.trim())) {
    refuse('The row repeats the header. Delete it.');
  }
  const values = Object.fromEntries(
    columns.flatMap(({ name, unnamed }, index) => {
      const cell = cells[index] ?? '';
      return unnamed && isBlank(cell) ? [] : [[name, ID_NAMES.includes(name) ? cell.trim() : cell]];
    }),
  );
  return { values, spelled: values };
}

export async function* readTableRows(snapshot: Snapshot, header: Header, columns: Column[]): AsyncGenerator<RawRow> {
  for await (const record of readRecords(snapshot.text(), header.dialect, header.line)) {
    if (record.line > header.line) yield { line: record.line, read: () => toFields(record, header, columns) };
  }
}
