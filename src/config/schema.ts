import { isRecord } from '../core/input.js';
import type { ApiTool } from '../core/tool.js';
import { refuse } from './check.js';
import type { Schema } from './json-schema.js';

const STRICT_LIMITS = { tools: 20, optional: 24, unions: 16 };
const NOT_IN_STRICT = [
  'minimum',
  'maximum',
  'exclusiveMinimum',
  'exclusiveMaximum',
  'multipleOf',
  'minLength',
  'maxLength',
  'maxItems',
];

export function* nodesOf(schema: unknown, path: string): Generator<[Schema, string]> {
  if (!isRecord(schema)) return;
  yield [schema, path];
  for (const key of ['properties', '$defs']) {
    const children = schema[key];
    if (isRecord(children))
      for (const [name, child] of Object.entries(children)) yield* nodesOf(child, `${path}.${name}`);
  }
  for (const key of ['items', 'prefixItems', 'anyOf', 'oneOf', 'allOf']) {
    for (const child of [schema[key]].flat()) yield* nodesOf(child, path);
  }
}

export function isRecursive(root: Schema, node: unknown = root, visiting: string[] = ['#']): boolean {
  const { $defs: _definitions, ...own } = isRecord(node) ? node : {};
  return [...nodesOf(own, '')].some(([{ $ref: ref }]) => {
    if (typeof ref !== 'string') return false;
    const target = isRecord(root.$defs) ? root.$defs[ref.replace('#/$defs/', '')] : undefined;
    return visiting.includes(ref) || isRecursive(root, target, [...visiting, ref]);
  });
}

/** Closes the objects of a strict tool, and drops the bounds that zod gives every integer. Zod still checks both. */
export function tighten(schema: Schema): Schema {
  for (const [node] of nodesOf(schema, '')) {
    if (node.type === 'object') node.additionalProperties ??= false;
    if (node.minimum === Number.MIN_SAFE_INTEGER) delete node.minimum;
    if (node.maximum === Number.MAX_SAFE_INTEGER) delete node.maximum;
  }
  return schema;
}

export function checkInputSchema(subject: string, { input_schema: schema, strict }: ApiTool): void {
  if (!isRecord(schema) || schema.type !== 'object' || schema.anyOf || schema.oneOf || schema.allOf) {
    refuse(subject, 'input must be an object at its root, not a union or a single value. Use z.object({ value: … }).');
  }
  for (const name of Object.keys(schema.properties ?? {})) {
    if (/^[a-zA-Z0-9_.-]{1,64}$/.test(name)) continue;
    refuse(subject, `input has a field "${name}". Rename it with 1 to 64 letters, digits, "_", "." or "-".`);
  }
  if (!strict) return;
  const wayOut = 'which the API refuses in a strict tool. Remove it, or turn strict off.';
  if (isRecursive(schema)) refuse(subject, `input is recursive, ${wayOut}`);
  for (const [node, path] of nodesOf(schema, 'input')) {
    const bound = NOT_IN_STRICT.find((key) => key in node) ?? (Number(node.minItems) > 1 ? 'minItems' : undefined);
    if (bound) refuse(subject, `${path} has ${bound}, ${wayOut}`);
    if (node.type === 'object' && node.additionalProperties !== false)
      refuse(subject, `${path} has open keys, ${wayOut}`);
  }
}

export function checkStrictTotals(subject: string, tools: ApiTool[]): void {
  const strict = tools.filter((tool) => tool.strict);
  const found = { tools: strict.length, optional: 0, unions: 0 };
  for (const [node] of strict.flatMap((tool) => [...nodesOf(tool.input_schema, '')])) {
    found.optional +=
      Object.keys(node.properties ?? {}).length - (Array.isArray(node.required) ? node.required.length : 0);
    if (node.anyOf || Array.isArray(node.type)) found.unions++;
  }
  const names = {
    tools: 'strict tools',
    optional: 'optional fields in strict tools',
    unions: 'unions in strict tools',
  };
  for (const kind of ['tools', 'optional', 'unions'] as const) {
    if (found[kind] <= STRICT_LIMITS[kind]) continue;
    refuse(
      subject,
      `tools has ${found[kind]} ${names[kind]}, and the API allows ${STRICT_LIMITS[kind]}. Turn strict off for some.`,
    );
  }
}
