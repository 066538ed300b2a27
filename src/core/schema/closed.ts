import { z } from 'zod';
import { onceFor } from '../once.js';
import type { ZodSchema } from '../tool.js';

type Node = z.core.$ZodType;
type Definition = Record<string, unknown>;

/** The fields of a definition that hold the schemas which the input passes through. */
const INNER = ['innerType', 'element', 'options', 'items', 'rest', 'valueType', 'catchall', 'left', 'right', 'in'];

/** Made at the first use, because a recursive schema holds itself. */
function closeShape(shape: Record<string, Node>): object {
  const fields = Object.keys(shape).map((name) => [name, { enumerable: true, get: () => close(shape[name] as Node) }]);
  return Object.defineProperties({}, Object.fromEntries(fields));
}

function changesTo(node: Node): Definition {
  const { def } = (node as z.core.$ZodTypes)._zod;
  switch (def.type) {
    case 'object':
      return { shape: closeShape(def.shape), catchall: def.catchall ? close(def.catchall) : z.never() };
    case 'lazy':
      return { getter: () => close((node as z.core.$ZodLazy)._zod.innerType), _cachedInner: undefined };
    case 'pipe':
      // After `.transform()` the value is the author's own, and after `preprocess` it is still the model's.
      return def.in._zod.def.type === 'pipe' ? {} : { out: close(def.out) };
    case 'catch':
      return {
        catchValue(context: z.core.$ZodCatchCtx) {
          const unknown = context.error.issues.filter(({ code }) => code === 'unrecognized_keys');
          if (unknown.length > 0) throw new z.ZodError(unknown);
          return def.catchValue(context);
        },
      };
    default:
      return {};
  }
}

function keepsKeys(given: unknown, parsed: unknown): boolean {
  if (typeof given !== 'object' || !given || typeof parsed !== 'object' || !parsed) return true;
  return Object.entries(given).every(([key, inner]) => key in parsed && keepsKeys(inner, (parsed as Definition)[key]));
}

/**
 * Each closed side refuses the other's keys. Zod reconciles them only at the top, and only from 4.3 on, so this copy of
 * zod does it, and whatever the author's own schema keeps whole passes too.
 */
function closeIntersection(open: Node, def: z.core.$ZodIntersectionDef): Node {
  const both = new z.ZodIntersection(def);
  return z.unknown().transform(async (given, context) => {
    const strict = await z.safeParseAsync(both, given);
    if (strict.success) return strict.data;
    const { success, data } = await z.safeParseAsync(open, given);
    if (!success || !keepsKeys(given, data)) context.issues.push(...(strict.error.issues as z.core.$ZodRawIssue[]));
    return data;
  });
}

function copyOf(node: Node): Node {
  const def = node._zod.def as unknown as Definition;
  const changes: Definition = {};
  for (const field of INNER) {
    const inner = def[field] as Node | Node[] | undefined;
    if (inner) changes[field] = Array.isArray(inner) ? inner.map(close) : close(inner);
  }
  Object.assign(changes, changesTo(node));
  if (Object.keys(changes).length === 0) return node;
  // A default is a getter, which must not be read now.
  const merged = z.core.util.mergeDefs(def, changes);
  return def.type === 'intersection' ? closeIntersection(node, merged) : new node._zod.constr(merged);
}

const close: (node: Node) => Node = onceFor(copyOf);

/** The same schema, but that it refuses each key which it would strip. A union then takes the form that keeps them. */
export function withoutStripping(schema: ZodSchema): ZodSchema {
  return close(schema as unknown as Node) as unknown as ZodSchema;
}
