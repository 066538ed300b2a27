import { createRequire } from 'node:module';
import { z } from 'zod';
import type { Route } from './route.js';
import { routes } from './routes.js';
import { apiError, named, nothing, session } from './schemas.js';

type Spec = Omit<Route, 'handle'>;
const TEXT = { type: 'string' };
const referenceTo = (id: string): string => `#/components/schemas/${id}`;

/** With a reference in the place of each schema that has a name. */
function schemaOf(schema: z.ZodType, io: 'input' | 'output'): z.core.JSONSchema.BaseSchema {
  const { $schema: _dialect, ...converted } = z.toJSONSchema(schema, {
    io,
    override: ({ zodSchema, jsonSchema }) => {
      // A response may gain fields.
      if (io === 'output' && jsonSchema.additionalProperties === false) delete jsonSchema.additionalProperties;
      const id = !Object.is(zodSchema, schema) && named.get(zodSchema)?.id;
      if (!id) return;
      for (const key of Object.keys(jsonSchema)) delete jsonSchema[key];
      jsonSchema.$ref = referenceTo(id);
    },
  });
  return converted;
}

function jsonOf(schema: z.ZodType, io: 'input' | 'output'): object {
  const id = named.get(schema)?.id;
  return { 'application/json': { schema: id ? { $ref: referenceTo(id) } : schemaOf(schema, io) } };
}

function operationOf(method: string, path: string, { summary, input, output, status, keyed }: Spec): object {
  const query = Object.entries(method === 'post' ? {} : (schemaOf(input, 'input').properties ?? {}));
  const headers = [keyed && 'Idempotency-Key', path.endsWith('/events') && 'Last-Event-ID'].filter(Boolean);
  const content = Array.isArray(output)
    ? Object.fromEntries(output.map((type) => [type, { schema: TEXT }]))
    : jsonOf(output, 'output');
  return {
    summary,
    operationId:
      method +
      path
        .slice('/api'.length)
        .replaceAll('/:', '/by/')
        .replace(/\/(\w)/g, (_, first: string) => first.toUpperCase()),
    parameters: [
      ...Array.from(path.matchAll(/:(\w+)/g), ([, name]) => ({ name, in: 'path', required: true, schema: TEXT })),
      ...query.map(([name, schema]) => ({ name, in: 'query', schema })),
      ...headers.map((name) => ({ name, in: 'header', schema: TEXT })),
    ],
    ...(method === 'post' && input !== nothing && { requestBody: { required: true, content: jsonOf(input, 'input') } }),
    responses: {
      [status ?? 200]: { description: status ? 'Stored, for the fleet to work on' : 'Done', content },
      default: { description: 'Refused, or failed', content: jsonOf(apiError, 'output') },
    },
  };
}

export function openApiDocument(basePath: string): object {
  const open: Spec = {
    summary: 'Whether a token is needed, and whether changes are refused',
    input: nothing,
    output: session,
  };
  const paths: Record<string, Record<string, object>> = {};
  for (const [name, spec] of Object.entries<Spec>({ ...routes, 'GET /api/session': open })) {
    const [method = '', path = ''] = name.split(' ');
    const template = path.replace(/:(\w+)/g, '{$1}');
    const operation = { ...operationOf(method.toLowerCase(), path, spec), ...(spec === open && { security: [] }) };
    paths[template] = { ...paths[template], [method.toLowerCase()]: operation };
  }
  const schemas = Array.from(named._idmap, ([id, schema]) => [id, schemaOf(schema as z.ZodType, 'output')]);
  return {
    openapi: '3.1.0',
    info: { title: 'Turnmill', version: createRequire(import.meta.url)('../../package.json').version },
    servers: [{ url: basePath || '/' }],
    security: [{ token: [] }],
    paths,
    components: {
      schemas: Object.fromEntries(schemas),
      securitySchemes: { token: { type: 'http', scheme: 'bearer' } },
    },
  };
}
