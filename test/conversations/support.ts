export async function collect(events, into = []) {
  for await (const event of events) into.push(event);
  return into;
}

/** What a page would show of the reply that is being written. */
export const draftOf = (events) =>
  events.reduce(
    (draft, { type, text }) => (type === 'text' ? draft + text : ['reset', 'reply'].includes(type) ? '' : draft),
    '',
  );

export const storedOf = (events) => events.filter(({ id }) => id);

export function lastSaid({ body }) {
  const { content } = body.messages.at(-1);
  return typeof content === 'string' ? content : (content.at(-1).text ?? '');
}

export const LONG = Array.from({ length: 150 }, (_, index) => `word${index}`).join(' ');
