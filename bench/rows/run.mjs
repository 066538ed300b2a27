// Usage: node run.mjs <rows> <jsonl|csv>. Submits a file, works it and exports it with the command. Prints one JSON line.
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { Redis } from 'ioredis';
import { connect } from 'turnmill';
import { startScriptedModel, toolUse } from 'turnmill/testing';
import { COMMAND, commandEnv, dir, start, startRedis } from '../servers.mjs';

const [rows, format] = [Number(process.argv[2]), process.argv[3]];
const tickets = Array.from({ length: rows }, (_, id) => ({
  id: `T-${id}`,
  subject: `Order ${id} is late`,
  body: 'It has not come, and I would like my money back. '.repeat(2 + (id % 9)),
}));
const lines =
  format === 'csv'
    ? ['id,subject,body', ...tickets.map(({ id, subject, body }) => `${id},${subject},"${body}"`)]
    : tickets.map((ticket) => JSON.stringify(ticket));
writeFileSync(join(dir, `tickets.${format}`), lines.join('\n'));

const model = await startScriptedModel({
  script: [toolUse('calculator', { expression: '2 * 21' }), 'Refund.'],
  record: false,
});
const redis = await startRedis();
const env = commandEnv(redis, model);
const command = [COMMAND, '--config', join(import.meta.dirname, 'turnmill.config.mjs')];

async function timed(...args) {
  const started = performance.now();
  const preload = ['--import', join(import.meta.dirname, 'peak-memory.mjs')];
  const child = start(process.execPath, [...preload, ...command, ...args], {
    env,
    stdio: ['ignore', 'ignore', 'pipe', 'pipe'],
  });
  const [[status], errors, megabytes] = await Promise.all([
    once(child, 'exit'),
    text(child.stderr),
    text(child.stdio[3]),
  ]);
  if (status !== 0) throw new Error(`turnmill ${args.join(' ')}: ${errors}`);
  return { seconds: (performance.now() - started) / 1000, megabytes: Number(megabytes) };
}

const submit = await timed(
  'batch',
  `tickets.${format}`,
  '--prompt',
  '{{subject}}: {{body}}',
  '--id',
  'bench',
  '--detach',
);
const figures = { submitSeconds: submit.seconds, submitMegabytes: submit.megabytes };
if (process.argv[4] !== 'submit-only') {
  await once(
    start(process.execPath, [...command, 'worker'], { env, stdio: ['ignore', 'ignore', 'pipe'] }).stderr.resume(),
    'data',
  );
  const started = performance.now();
  await (await connect({ redis })).batch('bench').wait();
  figures.msPerRow = (performance.now() - started) / rows;
  figures.exportSeconds = (await timed('batches', 'export', 'bench', '--out', 'results.jsonl')).seconds;
  const written = readFileSync(join(dir, 'results.jsonl'), 'utf8').split('\n').length - 1;
  if (written !== rows) throw new Error(`${written} results for ${rows} rows`);
}
figures.redisBytesPerRow = Number((await new Redis(redis).info('memory')).match(/used_memory:(\d+)/)[1]) / rows;
console.log(JSON.stringify(figures));
process.exit(0);
