import { setTimeout as sleep } from 'node:timers/promises';

const CITIES = ['Tokyo', 'Lisbon', 'Lima', 'Nairobi', 'Oslo', 'Vancouver', 'Hanoi', 'Marrakesh'];
const MOST_APPROVALS = 3;
const pick = (list) => list[Math.floor(Math.random() * list.length)];

/** Keeps the fleet busy: a run about every second, a batch at all times, and a few calls to approve. */
export async function sendTraffic(mill, signal) {
  let batch;
  for (let tick = 0; !signal.aborted; tick++) {
    const [prompt, tag] = pick([
      [`Plan four nights in ${pick(CITIES)}`, 'planning'],
      [`What is the weather in ${pick([...CITIES, 'Atlantis'])}?`, 'weather'],
    ]);
    await mill.submit('travel', prompt, { tags: [tag] });
    if (tick % 5 === 0 && (await mill.approvals.list()).length < MOST_APPROVALS) {
      await mill.submit('travel', `Book the trip to ${pick(CITIES)}`, { tags: ['booking'] });
    }
    if (!batch || (await batch.status()).state === 'finished') {
      const rows = Array.from({ length: 1000 }, (_, row) => `Rate review ${tick}-${row} of a hotel in ${pick(CITIES)}`);
      batch = await mill.submitBatch('reviews', rows, { id: `hotel-reviews-${tick + 1}` });
    }
    await sleep(400 + Math.random() * 1200);
  }
}
