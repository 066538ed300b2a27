import { betaTool } from '@anthropic-ai/sdk/helpers/beta/json-schema';
import { betaMemoryTool } from '@anthropic-ai/sdk/helpers/beta/memory';
import { betaZodTool } from '@anthropic-ai/sdk/helpers/beta/zod';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { inputCheckOf } from '../../src/config/input-check.js';
import { withOptions } from '../../src/index.js';
import { toolUse } from '../../src/testing/index.js';
import { startFleet } from '../support/fleet.js';
import { echo, waitingCalls } from './support.js';

test("the SDK's tools run unchanged, take options, and have their input checked", async () => {
  const double = { description: 'Doubles.', run: ({ n }) => String(n * 2) };
  const inputSchema = { type: 'object', properties: { n: { type: 'number' } }, required: ['n'] };
  const tools = [
    withOptions(betaZodTool({ ...double, name: 'zod', inputSchema: z.object({ n: z.number().default(4) }) }), {
      needsApproval: ({ n }) => n === 4,
    }),
    betaTool({ ...double, name: 'json', inputSchema }),
    betaMemoryTool({ view: ({ path }) => `Nothing in ${path}` }),
  ];
  const calls = [
    toolUse('zod', {}),
    toolUse('json', { n: 1 }),
    toolUse('memory', { command: 'view', path: '/memories' }),
    toolUse('json', { n: 'one' }),
  ];
  const { mill, model } = await startFleet({ script: [calls, echo], agent: { tools } });
  const run = await mill.submit('agent', 'Go.');
  await waitingCalls(mill, 1);
  await run.approve();
  expect((await run.result()).text).toMatch(
    /^8 \| 2 \| Nothing in \/memories \| error: Invalid input.*n: .*expected number/s,
  );
  expect(model.requests[0].body.tools[1]).toEqual({ type: 'memory_20250818', name: 'memory' });
});

const checkOf = (schema) => (value) =>
  inputCheckOf({
    type: 'object',
    properties: { value: schema },
    required: ['value'],
    $defs: { id: { type: 'integer' } },
  })({ value });

test.each([
  [{ type: 'string', format: 'uri-reference' }, '../a', 1],
  [{ type: 'string', pattern: '^\\p{L}$', maxLength: 1, minLength: 1 }, '𝒜', ''],
  [{ type: 'string', nullable: true }, null, 1],
  [{ type: ['string', 'null'], enum: ['a', null] }, null, 'b'],
  [{ type: 'object', enum: [{ a: 1 }] }, { a: 1 }, 'a'],
  [
    {
      oneOf: [
        { type: 'string', pattern: '^a' },
        { type: 'string', pattern: '^b' },
      ],
    },
    'a',
    1,
  ],
  [{ type: 'array', prefixItems: [{ type: 'string' }], items: { type: 'number' } }, ['a', 1], 'a'],
  [{ type: 'object', patternProperties: { '^x': {} }, additionalProperties: false }, { x1: 1 }, []],
  [{ type: 'object', properties: {}, additionalProperties: false }, {}, { x: 1 }],
  [{ type: 'number', not: { const: 2 }, minimum: 1 }, 1, 0],
  [{ $ref: '#/$defs/id' }, 1, 1.5],
])('%j takes %j and refuses %j', (schema, valid, invalid) => {
  expect(() => checkOf(schema)(valid)).not.toThrow();
  expect(() => checkOf(schema)(invalid)).toThrow();
});
