import { checkId, isRecord, type Message, toMessages } from '../../core/input.js';
import type { Json } from '../../core/json.js';
import type { Attachment } from './attachments.js';
import { type Fields, findField, findName, ID_NAMES, type RowFields, refuseMissingColumns, toText } from './fields.js';
import { refuse } from './problems.js';
import { fillTemplate, namesIn, textAt } from './template.js';

export interface FileRow {
  /** Exactly as the file gave it. Absent when it gave none. */
  id?: string;
  input: Message[];
  /** The row's own columns, which reach tools and come back beside the result. */
  context: Record<string, Json>;
  /** In the Message Batches form, its params other than `messages`. */
  params?: Record<string, Json>;
  attachment?: Attachment;
  line: number;
}

type Content = Pick<FileRow, 'input' | 'context' | 'params'>;

function isGiven(value: Json | undefined): value is Json {
  return value !== undefined && value !== null && value !== '';
}

function isBatchRequest(values: Fields): values is Fields & { params: Fields } {
  return isRecord(values.params) && 'messages' in values.params;
}

export function idOf({ spelled }: RowFields): string | undefined {
  for (const name of isBatchRequest(spelled) ? ID_NAMES.toReversed() : ID_NAMES) {
    const id = findField(spelled, name);
    if (isGiven(id)) return checkId(typeof id === 'number' ? toText(id) : id, 'The id');
  }
  return undefined;
}

function ownInput(fields: RowFields): Json {
  const prompt = findField(fields.values, 'prompt');
  const messages = findField(fields.values, 'messages');
  if (Array.isArray(messages)) {
    if (isGiven(prompt)) refuse('The row has both "prompt" and "messages". Keep one.');
    return messages;
  }
  if (prompt === undefined) {
    if (isGiven(messages)) refuse('"messages" must be a list, as in [{"role": "user", "content": "…"}].');
    refuseMissingColumns(['prompt'], Object.keys(fields.values));
  }
  return typeof prompt === 'object' && prompt !== null ? prompt : textAt(fields, 'prompt');
}

/** A column of text that happens to be called "messages" is data like any other. */
function withoutMessages(values: Fields): Fields {
  const name = findName(Object.keys(values), 'messages');
  if (name === undefined || !Array.isArray(values[name])) return values;
  const { [name]: _, ...context } = values;
  return context;
}

export function contentOf(fields: RowFields, template: string | undefined): Content {
  const { values } = fields;
  if (isBatchRequest(values)) {
    if (template !== undefined) refuse('The row is a Message Batches request, with its own messages. Drop --prompt.');
    const { messages, ...params } = values.params;
    return { input: toMessages(messages), context: {}, params };
  }
  const input = template === undefined ? ownInput(fields) : fillTemplate(template, (name) => textAt(fields, name));
  return { input: toMessages(input), context: withoutMessages(values) };
}

/** Nothing when the cells that the template names are empty, whatever text stands around them. */
export function attachmentNameOf(fields: RowFields, template: string): string | undefined {
  const cell = (name: string): string => textAt(fields, name).trim();
  const cells = namesIn(template).map(cell);
  return cells.length > 0 && cells.join('') === '' ? undefined : fillTemplate(template, cell);
}
