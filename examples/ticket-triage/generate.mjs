// Writes tickets.csv and orders.sqlite into the current folder: node generate.mjs [TICKETS]
import { writeFileSync } from 'node:fs';
import { stringify } from 'csv-stringify/sync';
import initSqlJs from 'sql.js';

const ITEMS = ['kettle', 'desk lamp', 'rucksack', 'café table', '27" monitor'];
const TROUBLES = [
  { state: 'lost', subject: 'Never arrived', body: 'It has been three weeks.\nPlease refund it.' },
  { state: 'damaged', subject: 'Arrived damaged', body: 'The box said "fragile", and it came in pieces.' },
  { state: 'shipped', subject: 'Where is my parcel?', body: 'Tracking has not moved, and I need it soon.' },
  { state: 'delivered', subject: 'Warranty', body: 'How long is it covered for?' },
];

let seed = 1;
function below(limit) {
  seed = (seed * 48_271) % 2_147_483_647;
  return seed % limit;
}

const { Database } = await initSqlJs();
const orders = new Database();
orders.run('CREATE TABLE orders (id TEXT PRIMARY KEY, item TEXT, usd REAL, state TEXT)');

const tickets = Array.from({ length: Number(process.argv[2] ?? 2000) }, (_, index) => {
  const number = index + 1;
  // Even a small file gets three refunds that need approval, and an order that does not exist.
  const costly = number <= 2 || number % 200 === 5;
  const mistyped = number % 50 === 7;
  const { state, subject, body } = TROUBLES[below(costly ? 2 : TROUBLES.length)];
  const item = ITEMS[below(ITEMS.length)];
  const order = `O-${number}`;
  if (!mistyped)
    orders.run('INSERT INTO orders VALUES (?, ?, ?, ?)', [order, item, (costly ? 300 : 10) + below(150), state]);
  return { id: `T-${number}`, order, subject, body: `About my ${item}. ${body}` };
});

writeFileSync('orders.sqlite', orders.export());
writeFileSync('tickets.csv', stringify(tickets, { header: true }));
