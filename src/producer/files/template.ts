import { refuse } from '../../core/errors.js';
import type { Json } from '../../core/json.js';
import { describeMissingColumns, type Fields, findField, type RowFields, toText } from './fields.js';

/** A name has no quotes or braces, so JSON in a prompt is left alone. `{{"{{"}}` stands for two braces. */
const PLACEHOLDER = /\{\{(?:"\{\{"|\s*([^{}"\s][^{}"\n]*))\}\}/g;

export function namesIn(template: string | undefined): string[] {
  return [...new Set([...(template ?? '').matchAll(PLACEHOLDER)].flatMap(([, name]) => name?.trim() ?? []))];
}

/** A field whose own name has dots in it wins over a path. */
function reach(value: Json | undefined, path: string): Json | undefined {
  if (typeof value !== 'object' || value === null) return value === null ? null : undefined;
  const fields = (Array.isArray(value) ? { ...value } : value) as Fields;
  const whole = findField(fields, path);
  const dot = path.indexOf('.');
  if (whole !== undefined || dot === -1) return whole;
  return reach(findField(fields, path.slice(0, dot)), path.slice(dot + 1));
}

export function textAt({ values, spelled }: RowFields, name: string): string {
  const value = reach(values, name);
  if (value === undefined) refuse(describeMissingColumns([name], Object.keys(values)));
  return toText(typeof value === 'number' ? reach(spelled, name) : value);
}

/** One pass, so that braces in a cell are only text. */
export function fillTemplate(template: string, fill: (name: string) => string): string {
  return template.replace(PLACEHOLDER, (_, name: string | undefined) => (name ? fill(name.trim()) : '{{'));
}

/** True when the template names columns and the row has nothing in any of them. */
export function hasNothingFor(template: string, fields: RowFields): boolean {
  const names = namesIn(template);
  return names.length > 0 && names.every((name) => textAt(fields, name).trim() === '');
}
