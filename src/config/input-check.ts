import { z } from 'zod';
import { isRecord } from '../core/input.js';

const PLAIN_KEYWORDS = ['type', 'required', 'minimum', 'maximum', 'minLength', 'minItems', 'maxItems'];

const mapValues = (schemas: Record<string, unknown>): Record<string, unknown> =>
  Object.fromEntries(Object.entries(schemas).map(([name, schema]) => [name, relax(schema)]));

/** Keeps only the keywords that zod reads as JSON Schema does. It is stricter about formats, patterns and lengths. */
function relax(schema: unknown): Record<string, unknown> {
  if (!isRecord(schema)) return {};
  const { $defs, $ref, properties, items, anyOf = schema.oneOf } = schema;
  const kept = Object.fromEntries(Object.entries(schema).filter(([keyword]) => PLAIN_KEYWORDS.includes(keyword)));
  const values = 'const' in schema ? [schema.const] : schema.enum;
  if (Array.isArray(values) && values.every((value) => typeof value !== 'object' || !value)) kept.enum = values;
  if (typeof $ref === 'string' && /^#\/\$defs\/\w+$/.test($ref)) kept.$ref = $ref;
  if (isRecord($defs)) kept.$defs = mapValues($defs);
  if (isRecord(properties)) kept.properties = mapValues(properties);
  if (schema.additionalProperties === false && !schema.patternProperties) kept.additionalProperties = false;
  if (items) kept.items = schema.prefixItems ? {} : relax(items);
  if (Array.isArray(anyOf)) kept.anyOf = anyOf.map(relax);
  return schema.nullable ? { anyOf: [kept, { type: 'null' }] } : kept;
}

/** Gives a function that throws for input which surely fails a JSON Schema. */
export function inputCheckOf(schema: unknown): (input: unknown) => void {
  try {
    const parser = z.fromJSONSchema(relax(schema));
    return (input) => void parser.parse(input);
  } catch {
    // The API takes schemas that zod cannot read, and their tools must still work.
    return () => {};
  }
}
