import { ToolError } from '@anthropic-ai/sdk/lib/tools/ToolError';
import { Decimal } from 'decimal.js';

export const MAX_DIGITS = 300;
const GUARD_DIGITS = 20;
export const FRACTION_DIGITS = 20;

/** With more precision than range, every integer in range is exact, and a residue such as sin(pi) falls to zero. */
const Real = Decimal.clone({
  defaults: true,
  precision: MAX_DIGITS + 2 * GUARD_DIGITS,
  maxE: MAX_DIGITS - 1,
  minE: -MAX_DIGITS,
  toExpPos: MAX_DIGITS,
});

export interface MathFunction {
  /** The fewest and the most arguments. */
  arity: [number, number];
  apply(...args: Decimal[]): Decimal;
}

/** Lazy, so that importing the tool computes nothing. */
export const CONSTANTS = new Map<string, () => Decimal>([
  ['pi', () => Real.acos(-1)],
  ['e', () => Real.exp(1)],
]);

export const OPERATORS = new Map<string, (left: Decimal, right: Decimal) => Decimal>([
  ['+', (left, right) => left.plus(right)],
  ['-', (left, right) => left.minus(right)],
  ['*', (left, right) => refuseUnderflow(left.times(right), left, right)],
  ['/', divide],
  ['%', (left, right) => settle(left).mod(settle(asDivisor(right)))],
  ['**', power],
]);

export const FUNCTIONS = new Map<string, MathFunction>([
  ['abs', unary((x) => x.abs())],
  ['sqrt', unary((x) => x.sqrt())],
  ['cbrt', unary((x) => x.cbrt())],
  ['pow', { arity: [2, 2], apply: power }],
  ['exp', unary((x) => refuseUnderflow(x.exp()))],
  ['ln', unary(logarithm)],
  ['log', { arity: [1, 2], apply: logarithm }],
  ['log10', unary((x) => logarithm(x, new Real(10)))],
  ['log2', unary((x) => logarithm(x, new Real(2)))],
  ['sin', unary((x) => x.sin())],
  ['cos', unary((x) => x.cos())],
  ['tan', unary((x) => divide(x.sin(), x.cos()))],
  ['asin', unary((x) => x.asin())],
  ['acos', unary((x) => x.acos())],
  ['atan', unary((x) => x.atan())],
  ['floor', unary((x) => x.floor())],
  ['ceil', unary((x) => x.ceil())],
  ['trunc', unary((x) => x.trunc())],
  ['round', { arity: [1, 2], apply: round }],
  ['min', { arity: [1, Number.POSITIVE_INFINITY], apply: (...args) => Real.min(...args) }],
  ['max', { arity: [1, Number.POSITIVE_INFINITY], apply: (...args) => Real.max(...args) }],
  ['factorial', unary(factorial)],
]);

export function readNumber(text: string): Decimal {
  const isWrittenAsZero = !/^[^e]*[1-9]/i.test(text);
  return isWrittenAsZero ? new Real(0) : refuseUnderflow(new Real(text));
}

/** Drops the last digits, where rounding errors gather, so that 1/3*3 is the integer 1. */
export function settle(value: Decimal): Decimal {
  return value.toSignificantDigits(MAX_DIGITS + GUARD_DIGITS);
}

export function formatNumber(value: Decimal): string {
  const integerDigits = Math.max(0, value.e + 1);
  return value.toSignificantDigits(integerDigits + FRACTION_DIGITS).toString();
}

function unary(apply: (x: Decimal) => Decimal): MathFunction {
  return { arity: [1, 1], apply };
}

function asDivisor(value: Decimal): Decimal {
  if (value.isZero()) throw new ToolError('Division by zero: the result is undefined.');
  return value;
}

/** For results that can be zero only if one of `factors` is. */
function refuseUnderflow(result: Decimal, ...factors: Decimal[]): Decimal {
  if (result.isZero() && !factors.some((factor) => factor.isZero())) {
    throw new ToolError(`Underflow: a value is nearer to zero than 1e-${MAX_DIGITS}. Rescale, or use logarithms.`);
  }
  return result;
}

function divide(dividend: Decimal, divisor: Decimal): Decimal {
  return refuseUnderflow(dividend.div(asDivisor(divisor)), dividend);
}

function power(base: Decimal, exponent: Decimal): Decimal {
  return refuseUnderflow((exponent.lt(0) ? asDivisor(base) : base).pow(settle(exponent)), base);
}

function logarithm(x: Decimal, base?: Decimal): Decimal {
  if (x.lte(0)) throw new ToolError(`The logarithm of ${formatNumber(x)} is undefined: it needs a positive number.`);
  return base ? divide(x.ln(), logarithm(base)) : x.ln();
}

function round(x: Decimal, decimals: Decimal = new Real(0)): Decimal {
  if (!decimals.isInteger() || decimals.abs().gte(MAX_DIGITS)) {
    throw new ToolError(`round(x, decimals) needs a whole number of decimals below ${MAX_DIGITS}, as in round(x, 2).`);
  }
  return x.toNearest(Real.pow(10, decimals.neg()));
}

function factorial(n: Decimal): Decimal {
  if (!n.isInteger() || n.lt(0)) throw new ToolError('factorial(n) needs a whole number that is not negative.');
  let product = new Real(1);
  for (let factor = 2; n.gte(factor) && product.isFinite(); factor++) product = product.times(factor);
  return product;
}
