import { ToolError } from '@anthropic-ai/sdk/lib/tools/ToolError';
import fc from 'fast-check';
import jsep from 'jsep';
import { afterEach, describe, expect, it, vi } from 'vitest';
import { calculator, getTime } from '../../src/tools/builtin/index.js';

const unusedContext = undefined as never;
const calculate = async (expression: string) => calculator.run(calculator.input.parse({ expression }), unusedContext);
const tellTime = async (input: object) => getTime.run(getTime.input.parse(input), unusedContext);

describe('calculator', () => {
  it.each([
    ['2 + 3 * 4', '14'],
    ['(2 + 3) * 4', '20'],
    ['10 - 4 - 3', '3'],
    ['64 / 4 / 2', '8'],
    ['2 * 3 ^ 2 + 1', '19'],
    ['-2^2', '-4'],
    ['-2**2', '-4'],
    ['(-2)^2', '4'],
    ['--2^2', '4'],
    ['3 * -2^2', '-12'],
    ['2^3^2', '512'],
    ['2**3^2', '512'],
    ['2^-2', '0.25'],
    ['2^-1^2', '0.5'],
    ['-7 % 3', '-1'],
    ['0.3 % 0.1', '0'],
    ['0.1 + 0.2', '0.3'],
    ['.5 + 5. + 1E2 + 0e5', '105.5'],
    ['-0', '0'],
    ['2 / 3', '0.66666666666666666667'],
    ['1 / 3 * 3', '1'],
    ['floor(1 / 3 * 3)', '1'],
    ['9007199254740993 + 2', '9007199254740995'],
    ['2^64', '18446744073709551616'],
    ['(10^299 + 1) % 10', '1'],
    ['10^30 + 0.5', '1000000000000000000000000000000.5'],
    ['6.626e-34 * 2', '1.3252e-33'],
    ['factorial(25)', '15511210043330985984000000'],
    ['round(1.005, 2)', '1.01'],
    ['round(-2.5)', '-3'],
    ['round(1250, -2)', '1300'],
    ['sqrt(2)^2 - 2', '0'],
    ['sin(pi)', '0'],
    ['cos(PI / 3)', '0.5'],
    ['ln(e)', '1'],
    ['floor(log10(1000))', '3'],
    ['log(81, 3)', '4'],
    ['max(1, min(7, 5), 3)', '5'],
  ])('%s = %s', async (expression, result) => {
    expect(await calculate(expression)).toBe(result);
  });

  it.each('abs sqrt cbrt exp log log10 log2 sin cos tan asin acos atan floor ceil trunc round'.split(' '))(
    'agrees with Math.%s',
    async (name) => {
      expect(Number(await calculate(`${name}(0.7)`))).toBeCloseTo(Math[name](0.7), 14);
    },
  );

  it('agrees with BigInt on large integers', async () => {
    const integer = fc.bigInt({ min: -(10n ** 140n), max: 10n ** 140n });
    const divisor = fc.bigInt({ min: 1n, max: 10n ** 50n });
    const property = fc.asyncProperty(integer, integer, divisor, async (a, b, c) => {
      expect(await calculate(`${a} * ${b} - ${a} % ${c}`)).toBe(String(a * b - (a % c)));
    });
    await fc.assert(property, { seed: 1 });
  });

  it.each([
    ['1 / 0', 'Division by zero'],
    ['1 % (2 - 2)', 'Division by zero'],
    ['0^-1', 'Division by zero'],
    ['tan(pi / 2)', 'Division by zero'],
    ['10^300', 'Overflow'],
    ['9^9^9^9', 'Overflow'],
    ['1 / 1e999', 'Overflow'],
    ['factorial(1e200)', 'Overflow'],
    ['exp(1e200)', 'Overflow'],
    ['0.5^2000', 'Underflow'],
    ['1e-999', 'Underflow'],
    ['sqrt(-1)', 'not a real number'],
    ['ln(0)', 'needs a positive number'],
    ['factorial(1.5)', 'whole number'],
    ['round(1, 0.5)', 'whole number'],
    ['sqrt()', 'Too few arguments'],
    ['sqrt(1, 2)', 'Too many arguments'],
    ['2 +', 'Expected expression after + at character 3'],
    ['(1 + 2', 'Unclosed ('],
    ['5 ()', 'Empty parentheses'],
    ['2(3)', 'multiplication with *'],
    ['1,000 + 1', 'thousands separators'],
    [' ', 'not one arithmetic expression'],
    ['1 << 2', 'Unknown operator "<<"'],
    ['!1', 'Unknown operator "!"'],
    ['"1" + 1', '"1" is not a number'],
    ['x + 1', 'Unknown constant "x". The constants are: pi, e.'],
    ['constructor', 'Unknown constant'],
    ['__proto__', 'Unknown constant'],
    ['toString(1)', 'Unknown function'],
    ['pi.constructor', 'not one arithmetic expression'],
    ['Math.sqrt(4)', 'not one arithmetic expression'],
  ])('refuses %s: %s', async (expression, message) => {
    const error = await calculate(expression).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ToolError);
    expect(error.message).toContain(message);
  });

  it('gives a number or a ToolError for any string of tokens', async () => {
    const token = fc.constantFrom(...'0 1 7 . .5 e e9 1e299 pi + - * / % ^ ( ) , sqrt( sin( round( log('.split(' '));
    const property = fc.asyncProperty(fc.array(token, { minLength: 1, maxLength: 7 }), async (tokens) => {
      const outcome = await calculate(tokens.join('')).catch((thrown) => thrown);
      expect(outcome).toSatisfy((value) => value instanceof ToolError || /^-?\d[\d.e-]*$/.test(value));
    });
    await fc.assert(property, { seed: 1, numRuns: 3000 });
  });

  it('takes the deepest nesting that fits its length limit, and nothing longer', async () => {
    expect(await calculate(`${'('.repeat(499)}7${')'.repeat(499)}`)).toBe('7');
    expect(await calculate(`${'-'.repeat(999)}7`)).toBe('-7');
    expect(calculator.input.safeParse({ expression: '1'.repeat(1001) }).success).toBe(false);
  });

  it("leaves jsep as it was for the user's own code", () => {
    expect(jsep('1 ^ 2 + 3')).toMatchObject({ operator: '^', right: { operator: '+' } });
  });
});

describe('get_time', () => {
  afterEach(() => vi.useRealTimers());

  it.each([
    [undefined, '2026-01-15T00:05:09+00:00', 'Thursday'],
    ['Asia/Kolkata', '2026-01-15T05:35:09+05:30', 'Thursday'],
    ['America/New_York', '2026-01-14T19:05:09-05:00', 'Wednesday'],
    ['Australia/Sydney', '2026-01-15T11:05:09+11:00', 'Thursday'],
  ])('tells the time in %s', async (timeZone, time, weekday) => {
    vi.setSystemTime('2026-01-15T00:05:09Z');
    expect(await tellTime({ timeZone })).toEqual({ time, weekday, timeZone: timeZone ?? 'UTC' });
  });

  it('refuses an unknown zone, showing a good one', async () => {
    const error = await tellTime({ timeZone: 'Tokyo' }).catch((thrown) => thrown);
    expect(error).toBeInstanceOf(ToolError);
    expect(error.message).toMatch(/"Tokyo".*America\/New_York/);
  });
});

it('declares both safe to run again, under the names that the model calls', () => {
  expect([calculator, getTime]).toMatchObject([
    { name: 'calculator', idempotent: true },
    { name: 'get_time', idempotent: true },
  ]);
});
