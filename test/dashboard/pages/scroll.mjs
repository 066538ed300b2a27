// Measures the page of a 200-turn run. Usage: npm run setup && node test/dashboard/pages/scroll.mjs
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { z } from 'zod';
import { serveDashboard } from '../../../dist/dashboard/index.js';
import { connect, defineAgent, defineTool, startWorker } from '../../../dist/index.js';
import { startScriptedModel, toolUse } from '../../../dist/testing/index.js';
import { findChromium } from '../../../scripts/setup/chromium.mjs';

const folder = mkdtempSync(join(tmpdir(), 'turnmill-scroll-'));
process.chdir(folder);
Object.assign(process.env, { REDIS_URL: '', NODE_ENV: '', LOG_LEVEL: 'error' });

const read = defineTool({
  name: 'read',
  description: 'Reads a page.',
  input: z.object({ page: z.number() }),
  run: ({ page }) => 'some words '.repeat(page === 0 ? 800_000 : 400),
});
const script = ({ turn }) => (turn < 199 ? ['I will read the next page.', toolUse('read', { page: turn })] : 'Done.');
const model = await startScriptedModel({ script, record: false });
const agent = defineAgent({ name: 'reader', model: 'claude-sonnet-5', maxTurns: 200, tools: [read] });
const config = { agents: [agent], anthropic: model.clientOptions };
const [mill, worker] = [await connect(config), await startWorker(config)];
const { runId } = await (await mill.submit('reader', 'Read it all.')).result();
const dashboard = await serveDashboard(mill, { port: 0, token: false });

const browser = await chromium.launch({ executablePath: findChromium(), args: ['--disable-gpu', '--disable-quic'] });
const page = await browser.newPage();
const devtools = await page.context().newCDPSession(page);
await devtools.send('Performance.enable', { timeDomain: 'threadTicks' });

/** The main thread's own time, which other load on the machine changes little. */
async function cpuMsOf(work) {
  const spent = async () =>
    (await devtools.send('Performance.getMetrics')).metrics.find(({ name }) => name === 'TaskDuration').value * 1000;
  const before = await spent();
  await work();
  return (await spent()) - before;
}

await page.goto(new URL('#/batches', dashboard.url).href);
const openMs = await cpuMsOf(async () => {
  await page.goto(new URL(`#/runs/${runId}`, dashboard.url).href);
  await page.locator('#turn-200').waitFor();
});
let gaps;
const scrollMs = await cpuMsOf(async () => {
  gaps = await page.evaluate(async () => {
    const times = [];
    while (scrollY + innerHeight < document.documentElement.scrollHeight - 1) {
      scrollBy(0, 100);
      times.push(await new Promise(requestAnimationFrame));
    }
    return times
      .slice(1)
      .map((time, index) => time - times[index])
      .sort((a, b) => a - b);
  });
});
const wholeMs = await cpuMsOf(async () => {
  await page.locator('button', { hasText: 'Load the whole result' }).click();
  await page.locator('#turn-1 .more', { hasText: '8,800,000' }).waitFor();
});
const gap = (share) => gaps[Math.floor(gaps.length * share)].toFixed(1);
console.log(`Opening: ${openMs.toFixed(0)} ms of CPU. Loading a result of 8.8 MB: ${wholeMs.toFixed(0)} ms of CPU.`);
console.log(`Scrolling: ${(scrollMs / gaps.length).toFixed(1)} ms of CPU a frame, over ${gaps.length} frames.`);
console.log(`Between frames: p50 ${gap(0.5)} ms, p95 ${gap(0.95)} ms, p99 ${gap(0.99)} ms.`);

await browser.close();
await Promise.all([dashboard.close(), worker.close()]);
await Promise.all([mill.close(), model.close()]);
rmSync(folder, { recursive: true });
