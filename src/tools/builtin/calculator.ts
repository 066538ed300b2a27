import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import { ToolError } from '@anthropic-ai/sdk/lib/tools/ToolError';
import type { Decimal } from 'decimal.js';
import { z } from 'zod';
import type { Tool } from '../../core/tool.js';
import {
  CONSTANTS,
  FRACTION_DIGITS,
  FUNCTIONS,
  formatNumber,
  MAX_DIGITS,
  OPERATORS,
  readNumber,
  settle,
} from './arithmetic.js';
import { type Expression, parseExpression, SYNTAX_HELP } from './expression.js';

/** Bounds the depth of nesting too, well within the stack. */
const MAX_EXPRESSION_CHARS = 1000;

const input = z.object({
  expression: z.string().min(1).max(MAX_EXPRESSION_CHARS).describe('For example "round(1250 * 1.04^10, 2)".'),
});

/** The result is text, because a JSON number would lose the digits of a large integer. */
export const calculator: Tool<typeof input, string> = {
  name: 'calculator',
  description:
    'Evaluates one arithmetic expression. Use it for any calculation whose result must be right, instead of working ' +
    'it out yourself. It has no variables, units or algebra. ' +
    'Operators: + - * /, % (remainder, with the sign of the dividend) and ^ or ** (power). ' +
    `Constants: ${namesIn(CONSTANTS)}. Functions: ${namesIn(FUNCTIONS)}. ` +
    'Angles are in radians, log(x) is natural, and log(x, base) and round(x, decimals) also work. ' +
    `Integers are exact up to ${MAX_DIGITS} digits; fractions are rounded after ${FRACTION_DIGITS} digits.`,
  input,
  idempotent: true,
  run: async ({ expression }): Promise<string> => formatNumber(await evaluate(parseExpression(expression))),
};

async function evaluate(node: Expression): Promise<Decimal> {
  const value = await evaluateUnchecked(node);
  if (value.isNaN()) {
    throw new ToolError('The result is not a real number. Look for a root of a negative, or asin or acos beyond ±1.');
  }
  if (!value.isFinite()) {
    throw new ToolError(`Overflow: a value has more than ${MAX_DIGITS} digits. Rescale, or use logarithms.`);
  }
  return value;
}

async function evaluateUnchecked(node: Expression): Promise<Decimal> {
  switch (node.type) {
    case 'Literal':
      return typeof node.value === 'number' ? readNumber(node.raw) : refuse(`${node.raw} is not a number`);
    case 'Identifier':
      return lookUp(CONSTANTS, 'constant', node.name)();
    case 'Group':
      return evaluate(node.inner);
    case 'UnaryExpression':
      if (node.operator === '-') return (await evaluate(node.argument)).neg();
      return node.operator === '+' ? evaluate(node.argument) : refuse(`Unknown operator "${node.operator}"`);
    case 'BinaryExpression': {
      const { operator, left, right } = node;
      // jsep binds a sign tighter than a power; in mathematics -2^2 is -(2^2).
      if (operator === '**' && left.type === 'UnaryExpression') {
        return evaluate({ ...left, argument: { ...node, left: left.argument } });
      }
      const apply = lookUp(OPERATORS, 'operator', operator);
      const operands = [await evaluate(left), await evaluate(right)] as const;
      if (operator === '**') await yieldToEventLoop();
      return apply(...operands);
    }
    case 'CallExpression':
      return node.callee.type === 'Identifier' ? call(node.callee.name, node.arguments) : refuse();
    default:
      return refuse();
  }
}

async function call(name: string, argumentNodes: Expression[]): Promise<Decimal> {
  const { arity, apply } = lookUp(FUNCTIONS, 'function', name);
  const [fewest, most] = arity;
  if (argumentNodes.length < fewest) throw new ToolError(`Too few arguments: ${name} needs ${fewest}.`);
  if (argumentNodes.length > most) throw new ToolError(`Too many arguments: ${name} takes at most ${most}.`);
  const args: Decimal[] = [];
  for (const node of argumentNodes) args.push(settle(await evaluate(node)));
  // A function or a power can take tens of milliseconds, and a long chain of them must not starve the worker's locks.
  await yieldToEventLoop();
  return apply(...args);
}

function lookUp<T>(known: Map<string, T>, kind: string, name: string): T {
  const found = known.get(name.toLowerCase());
  if (!found) throw new ToolError(`Unknown ${kind} "${name}". The ${kind}s are: ${namesIn(known)}.`);
  return found;
}

function namesIn(known: Map<string, unknown>): string {
  return [...known.keys()].join(', ');
}

function refuse(problem = 'This is not one arithmetic expression'): never {
  throw new ToolError(`${problem}. ${SYNTAX_HELP}`);
}
