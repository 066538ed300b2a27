import { defineAgent, defineConfig, defineTool } from 'turnmill';
import { z } from 'zod';

const ORDERS = { ann: [{ item: 'Teapot', state: 'shipped', arrives: 'Friday' }] };

const listOrders = defineTool({
  name: 'list_orders',
  description: "The customer's orders, and where each one is.",
  input: z.object({}),
  idempotent: true,
  // The server says who the customer is, so the model cannot ask for another's orders.
  run: (_, { context }) => ORDERS[context.customer] ?? [],
});

export default defineConfig({
  agents: [
    defineAgent({
      name: 'support',
      model: 'claude-sonnet-5',
      system: "You are a shop's support agent. Be brief, and write plain text.",
      tools: [listOrders],
    }),
  ],
  recoveryMs: 3000,
});
