import { useEffect, useState } from 'preact/hooks';
import { isFinal } from '../../../core/result.js';
import type { RunTail } from '../../contract.js';
import { runEvents } from '../api.js';
import { json } from '../format.js';
import { refresh, useIsVisible } from '../live.js';

export interface Streamed {
  /** The text of each reply, by its turn. */
  texts: Record<number, string>;
  /** The last update from each call. */
  progress: Record<string, string>;
}

const RECONNECT_MS = 2000;

/** Follows a run while it is active, from the end of what is loaded, and has the page catch up on what is stored. */
export function useStream({ runId: id, status, entries }: RunTail): Streamed {
  const isActive = !isFinal(status);
  const [streamed, setStreamed] = useState<Streamed>({ texts: {}, progress: {} });
  const [connection, setConnection] = useState(0);
  const isVisible = useIsVisible();
  useEffect(() => {
    if (!isActive || !isVisible) return;
    const left = new AbortController();
    async function follow(): Promise<void> {
      const { texts, progress }: Streamed = { texts: {}, progress: {} };
      let turn = entries.filter(({ kind }) => kind === 'reply').length + 1;
      for await (const event of runEvents(id, `${entries.length}-0`, left.signal)) {
        if (event.type === 'text') texts[turn] = (texts[turn] ?? '') + event.text;
        else if (event.type === 'reset') texts[turn] = '';
        else if (event.type === 'progress')
          progress[event.callId] = typeof event.update === 'string' ? event.update : json(event.update);
        else refresh();
        if (event.type === 'reply') turn++;
        setStreamed({ texts, progress });
      }
    }
    // The page's own loading reports a failure.
    const reconnect = (): unknown =>
      setTimeout(() => left.signal.aborted || setConnection(connection + 1), RECONNECT_MS);
    follow().then(reconnect, reconnect);
    return () => left.abort();
  }, [id, isActive, isVisible, connection]);
  return streamed;
}
