import { fault, reply, toolUse } from 'turnmill/testing';

const parsed = (result) => JSON.parse(result.text);
/** Each block is streamed by itself, so that a long answer can be watched as it is written. */
const inBlocks = (text) => text.match(/.+\n*/g);

/** What the scripted model says in each turn, by the prompt's first word. A prompt ends with its city. */
const conversations = {
  What: [
    (city) => toolUse('get_weather', { city }),
    (city, [now]) => (now.isError ? `I cannot say. ${now.text}` : `${city} is ${parsed(now).celsius} °C right now.`),
  ],
  Find: [
    (city) => toolUse('search_hotels', { city }),
    (_, [found]) => `${parsed(found).hotel} is rated best, at $${parsed(found).usdPerNight} a night.`,
  ],
  Plan: [
    (city) => [
      `I will check the weather and the flights, and ask the hotel scout about ${city}.`,
      toolUse('get_weather', { city }),
      toolUse('search_flights', { city }),
      toolUse('hotel_scout', { task: `Find a hotel in ${city}` }),
    ],
    (_, [, flight, hotel]) =>
      toolUse('calculator', { expression: `${parsed(flight).usd} + 4 * ${hotel.text.match(/\$(\d+)/)?.[1] ?? 0}` }),
    (city, [total]) =>
      inBlocks(
        `Four nights in ${city} come to $${total.text}, with the morning flight.\n\n` +
          'Day 1: arrive, and walk through the old town before dinner.\n' +
          'Day 2: the market in the morning, and the museums when it gets busy.\n' +
          'Day 3: a day trip by train. Buy the tickets the evening before.\n' +
          'Day 4: keep it free for whatever you liked best.\n\nShall I book it?',
      ),
  ],
  Book: [
    (city) => ['This needs a person to agree.', toolUse('book_trip', { city, nights: 4, totalUsd: 950 })],
    (_, [booking]) => (booking.isError ? 'I have not booked it.' : `Booked, as ${parsed(booking).confirmation}.`),
  ],
  Rate: [
    () => {
      const luck = Math.random();
      if (luck < 0.02) return reply('I cannot help with this review.', { stopReason: 'refusal' });
      if (luck < 0.03) return fault.error(400, { message: 'The review could not be processed.' });
      return toolUse('save_rating', { stars: Math.ceil(luck * 5) });
    },
  ],
};

export function script({ prompt, turn, results }) {
  if (Math.random() < 0.02) return fault.overloaded();
  const step = conversations[prompt.split(' ')[0]]?.[turn];
  return step?.(prompt.match(/(\w+)\W*$/)?.[1], results) ?? 'The scripted model has nothing more to say about this.';
}
