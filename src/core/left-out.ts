import { stringifyJson } from './json.js';
import { fits, makeRoomForMedia, mediaIn, NO_MEDIA, plus } from './media-room.js';
import { onceFor } from './once.js';
import { withPieces } from './pieces.js';
import type { Refusal, Run } from './run.js';
import { anyEntry, type Entry, type InputEntry, lastKeptReply, toolUsesOf } from './transcript.js';

/** A run's entries, each at its stored index, less what its requests leave out. */
interface Shown {
  entries: Entry[];
  /** How often something that the model had already read was left out. */
  edits: number;
}

/** The share of its history that a conversation gives up when it has filled the context window. */
const SHARE_TO_FREE = 1 / 4;
/** A short result frees little, and is often the only record of a side effect. */
const SHORT_RESULT_CHARS = 1000;
/** As much text as takes the tokens of an image. */
const IMAGE_CHARS = 6400;
const NOTED_INPUT_CHARS = 300;
const NO_ROOM = 'it did not fit the context window';

export const isSentMessage = (entry: Entry | undefined): entry is InputEntry =>
  entry?.kind === 'input' && entry.previous !== undefined;

const followsFullWindow = (entry: Entry): boolean =>
  isSentMessage(entry) && entry.previous?.error?.code === 'context_window';

const sizeOf = onceFor((entry: Entry): number => {
  if (entry.kind === 'reply' && entry.discarded) return 0;
  const weigh = (_key: string, value: { type?: string } | null): unknown =>
    value?.type === 'image' ? ' '.repeat(IMAGE_CHARS) : value;
  return JSON.stringify(entry.kind === 'input' ? entry.messages : entry.content, weigh).length;
});

const asNote = (entry: InputEntry, note: string): Entry => ({ ...entry, messages: [{ role: 'user', content: note }] });

/** The API takes nothing else as the result of a browser's call about tabs. */
const isListOfTabs = (content: unknown): boolean => Array.isArray(content) && content[0]?.type === 'browser_state';

function withoutLongResults(entry: Entry): Entry {
  if (entry.kind !== 'results') return entry;
  const content = entry.content.map((result) =>
    JSON.stringify(result.content ?? '').length > SHORT_RESULT_CHARS && !isListOfTabs(result.content)
      ? { ...result, content: `[This result is left out: ${NO_ROOM}.]` }
      : result,
  );
  return { ...entry, content };
}

function emptied(entry: Entry): Entry {
  if (entry.kind === 'reply') return { ...entry, discarded: true };
  return entry.kind === 'results' ? { ...entry, content: [] } : { ...entry, messages: [] };
}

const forgotten = (entry: Entry, index: number): Entry =>
  index === 0
    ? asNote(entry as InputEntry, `[The start of this conversation is left out: ${NO_ROOM}.]`)
    : emptied(entry);

/**
 * Shortens the entries before `end`, which filled the context window. First goes what the model never got to read,
 * then the oldest results, then the oldest exchanges. Tells whether any of it had been read.
 */
function makeRoom(entries: Entry[], end: number): boolean {
  let wanted = entries.slice(0, end).reduce((total, entry) => total + sizeOf(entry), 0) * SHARE_TO_FREE;
  const replace = (index: number, shorten: (entry: Entry, index: number) => Entry): void => {
    const entry = entries[index] as Entry;
    entries[index] = shorten(entry, index);
    wanted -= sizeOf(entry) - sizeOf(entries[index]);
  };
  const unread = lastKeptReply(entries, end) + 1;
  for (let index = unread; index < end; index++) {
    replace(index, (entry) =>
      entry.kind === 'input' ? asNote(entry, `[A message is left out here: ${NO_ROOM}.]`) : withoutLongResults(entry),
    );
  }
  if (wanted <= 0 || unread === 0) return false;
  for (let index = 0; index < unread && wanted > 0; index++) replace(index, withoutLongResults);
  const isInsideExchange = (index: number): boolean => index > 0 && !isSentMessage(entries[index]);
  for (let index = 0; index < end && (wanted > 0 || isInsideExchange(index)); index++) replace(index, forgotten);
  return true;
}

function withNote(entry: Entry, { place, reason }: Refusal): Entry {
  const noteFor = (what: string): string => `[This ${what} is left out, because the API refused it: ${reason}]`;
  if (entry.kind === 'input' && place.length === 0) return asNote(entry, noteFor('message'));
  return withPieces(entry, (piece, at) =>
    at.join() === place.join() ? { type: 'text', text: noteFor(piece.type) } : piece,
  );
}

function startedCallsIn(entries: Entry[]): string[] {
  return entries.flatMap((entry, index) => {
    const next = entries[index + 1];
    if (entry.kind !== 'reply' || next?.kind !== 'results') return [];
    return toolUsesOf(entry.content).flatMap(({ name, input }, position) => {
      const { startedAt, child, error } = next.calls[position] ?? {};
      const call = `${name} ${stringifyJson(input).slice(0, NOTED_INPUT_CHARS).toWellFormed()}`;
      return startedAt === undefined && !child ? [] : `${call} (${error ? 'ended in an error' : 'succeeded'})`;
    });
  });
}

/** What tools have done is not undone, so the model is told of their calls, and need not repeat a side effect. */
function withdraw(entries: Entry[], stored: Entry[], start: number, end: number): void {
  for (let index = start; index < end; index++) entries[index] = emptied(stored[index] as Entry);
  const calls = startedCallsIn(stored.slice(start, end));
  if (calls.length === 0) return;
  const lines = [
    '[A part of this conversation was withdrawn here. Its calls were made, and their effects stand.',
    'Repeat only those that change nothing:',
    ...calls,
  ];
  entries[start] = asNote(stored[start] as InputEntry, `${lines.join('\n')}]`);
}

const isReplacement = (entry: Entry | undefined): entry is InputEntry & { replaces: number } =>
  entry?.kind === 'input' && entry.replaces !== undefined;

const mayLeaveOut = anyEntry((entry) => followsFullWindow(entry) || isReplacement(entry) || mediaIn(entry).length > 0);
const shown = new WeakMap<Entry[], { model: string; refused: Refusal[] | undefined; value: Shown }>();

/** It depends only on what is stored, so every request sends the same until more must be left out. */
export function shownOf({ agent: { model }, entries, progress: { refused } }: Run): Shown {
  if (!refused && !mayLeaveOut(entries)) return { entries, edits: 0 };
  const known = shown.get(entries);
  if (known?.model === model && known.refused === refused) return known.value;
  const value = leaveOut(entries, model, refused);
  shown.set(entries, { model, refused, value });
  return value;
}

function leaveOut(stored: Entry[], model: string, refused: Refusal[] = []): Shown {
  const entries = [...stored];
  let edits = 0;
  // It still counts what has since been left out for another reason, and so only says when to count again.
  let load = NO_MEDIA;
  for (const [index, entry] of [...stored, undefined].entries()) {
    for (const refusal of refused) {
      if (refusal.after !== index || (refusal.isOwn && !isSentMessage(entry))) continue;
      entries[refusal.entry] = withNote(entries[refusal.entry] as Entry, refusal);
      if (lastKeptReply(stored, index) > refusal.entry) edits++;
    }
    if (entry && followsFullWindow(entry) && makeRoom(entries, index)) edits++;
    // What remains was written before all that goes, so its thinking and its cache stay good.
    if (isReplacement(entry)) withdraw(entries, stored, entry.replaces, index);
    const added = entry ? mediaIn(entry) : [];
    load = added.reduce(plus, load);
    if (added.length === 0 || fits(load, model)) continue;
    const room = makeRoomForMedia(entries, index, model);
    load = room.load;
    if (room.isEdited) edits++;
  }
  return { entries, edits };
}
