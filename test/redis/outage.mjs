// Closes a worker once its Redis has been down for longer than a blocking read. Nothing may then keep it alive.
import { setTimeout as sleep } from 'node:timers/promises';
import { startWorker } from 'turnmill';
import { calculator } from 'turnmill/tools';

const [redis, redisPid] = process.argv.slice(2);
const agents = [{ name: 'agent', model: 'claude-sonnet-5', tools: [{ ...calculator, runIn: 'queue' }] }];
const worker = await startWorker({ agents, redis }, { tools: true, guardProcess: false });
await sleep(300);
process.kill(Number(redisPid), 'SIGKILL');
await sleep(3500);
await worker.close({ graceMs: 0 });
