import { setTimeout as sleep } from 'node:timers/promises';
import { defineAgent, defineTool, ToolError } from 'turnmill';
import { calculator } from 'turnmill/tools';
import { z } from 'zod';

const work = (least, most) => sleep(least + Math.random() * (most - least));
const city = z.object({ city: z.string() });

const weather = defineTool({
  name: 'get_weather',
  description: 'Current weather for one city.',
  input: city,
  idempotent: true,
  async run({ city }) {
    await work(80, 500);
    if (city === 'Atlantis') throw new ToolError('There is no weather station in Atlantis.');
    return { celsius: 4 + city.length * 2, sky: ['clear', 'overcast', 'drizzle'][city.length % 3] };
  },
});

const flights = defineTool({
  name: 'search_flights',
  description: 'The cheapest flight to a city.',
  input: city,
  idempotent: true,
  concurrency: 2,
  async run({ city }, { progress }) {
    progress('Asking three airlines');
    await work(600, 1800);
    return { flight: `TM${100 + city.length * 37}`, departs: '09:40', usd: 180 + city.length * 45 };
  },
});

const hotels = defineTool({
  name: 'search_hotels',
  description: 'The best-rated hotel in a city.',
  input: city,
  idempotent: true,
  async run({ city }) {
    await work(300, 1200);
    return { hotel: `The ${city} Garden Inn`, rating: 4.6, usdPerNight: 90 + city.length * 8 };
  },
});

const book = defineTool({
  name: 'book_trip',
  description: 'Books a flight and a hotel, and charges the traveller.',
  input: z.object({ city: z.string(), nights: z.number(), totalUsd: z.number() }),
  needsApproval: true,
  run: async () => work(300, 900).then(() => ({ confirmation: `TM-${Date.now().toString(36).toUpperCase()}` })),
});

const rate = defineTool({
  name: 'save_rating',
  description: "Saves a review's rating, from 1 to 5.",
  input: z.object({ stars: z.number() }),
  endsRun: true,
  run: (rating) => rating,
});

const model = 'claude-sonnet-5-5';
const handbook = 'You help travellers. Be brief, quote prices in dollars, and say so when a tool has failed. '.repeat(
  60,
);

const scout = defineAgent({
  name: 'hotel_scout',
  description: 'Finds the best hotel in a city.',
  model,
  system: handbook,
  tools: [hotels],
});

export const agents = [
  defineAgent({ name: 'travel', model, system: handbook, tools: [weather, flights, calculator, scout, book] }),
  scout,
  defineAgent({ name: 'reviews', model: 'claude-haiku-4-5', system: 'Rate each hotel review.', tools: [rate] }),
];
