import { expect, test } from 'vitest';
import { z } from 'zod';
import { resolveConfig } from '../../src/config/config.js';
import { checkTools } from '../../src/local/doctor/tools.js';
import { calculator, getTime } from '../../src/tools/builtin/index.js';
import { MODEL, tool } from '../support/fleet.js';

const ORDER = 'The status and total of one order, by its id.';
const described = (name, description, input = z.object({ id: z.string() })) =>
  tool(name, () => '', { description, input });

function faults(...toolsByAgent) {
  const agents = toolsByAgent.map((tools, index) => ({ name: `agent${index}`, model: MODEL, tools }));
  return checkTools(resolveConfig({ agents })).flatMap(({ level, check }) => (level === 'ok' ? [] : check));
}

test.each([
  ['get_order', '', 'tool_description'],
  ['get_order', 'Gets the order.', 'tool_description'],
  ['search_orders', 'A useful tool that searches various order data.', 'tool_description'],
  ['get_data', ORDER, 'tool_name'],
  ['fetchInfo', ORDER, 'tool_name'],
  ['tool-2', ORDER, 'tool_name'],
])('%s, described as "%s", raises %s', (name, description, check) => {
  expect(faults([described(name, description)])).toEqual([check]);
});

test('a schema with fields must require one, or say what leaving them out does', () => {
  const withInput = (shape) => faults([described('get_order', ORDER, z.object(shape))]);
  expect(withInput({ id: z.string().optional() })).toEqual(['tool_schema']);
  expect(withInput({ id: z.string().default('latest') })).toEqual([]);
  expect(withInput({})).toEqual([]);
});

test('tools overlap by name or by description, within one agent, until one sets the other apart', () => {
  const order = described('get_order', ORDER);
  const synonym = described('fetch_order', 'Line items and shipping address for a purchase.');
  expect(faults([order, synonym])).toEqual(['tool_overlap']);
  expect(faults([order, described('purchase_state', ORDER)])).toEqual(['tool_overlap']);
  expect(faults([order], [synonym])).toEqual([]);
  expect(faults([order, described('fetch_order', 'From the archive. For recent ones use get_order.')])).toEqual([]);
});

test("good tools raise nothing: the built-ins, the API's own, siblings, and any language", () => {
  const tools = [
    calculator,
    getTime,
    { type: 'memory_20250818', name: 'memory', run: () => '' },
    { type: 'web_search_20250305', name: 'web_search' },
    described('get_order', ORDER),
    described('cancel_order', 'Cancels one order, by its id, unless it has shipped.'),
    described('usd_to_eur', "Converts dollars to euros at today's central bank rate, for invoices."),
    described('eur_to_usd', 'Gives the dollar price of a sum in euros, as a card would be charged.'),
    described('get_weather', '指定した都市の現在の天気を返します。予報には使わないでください。'),
  ];
  expect(faults(tools)).toEqual([]);
});
