import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import { count } from '../format.js';

const FIRST_CHARS = 2000;
const MORE_CHARS = 50_000;

export function save(name: string, blob: Blob): void {
  const href = URL.createObjectURL(blob);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** Text from a prompt, a tool or the model. Laying out megabytes would freeze the page, so it comes in pieces. */
export function Text({ text, code = false }: { text: string; code?: boolean }): VNode {
  const first = code ? FIRST_CHARS : FIRST_CHARS * 5;
  const [pieces, setPieces] = useState(0);
  const shown = first + pieces * MORE_CHARS;
  return (
    <>
      <div class={code ? 'text code' : 'text'}>{text.slice(0, shown)}</div>
      {text.length > shown && (
        <p class="more">
          {count(shown)} of {count(text.length)} characters
          <button type="button" class="link" onClick={() => setPieces(pieces + 1)}>
            Show more
          </button>
          <button type="button" class="link" onClick={() => save('text.txt', new Blob([text]))}>
            Download
          </button>
        </p>
      )}
    </>
  );
}
