import type { VNode } from 'preact';
import { count, duration, usd } from '../format.js';
import { Card } from '../ui/layout.js';
import { Icon, type Tone } from '../ui/status.js';
import { type Call, isTurn, type Step, type Turn } from './steps.js';

interface Span {
  label: string;
  tone: Tone;
  from: number;
  to: number;
}

interface Row {
  turn: Turn;
  call?: Call;
  spans: Span[];
}

const KINDS = { Model: 'busy', 'Queue wait': 'warn', Tool: 'good', 'Other wait': 'quiet' } as const;
const span = (label: keyof typeof KINDS, from: number, to: number): Span => ({ label, tone: KINDS[label], from, to });

/** What lies between the reply and a call's queueing is an approval, or the calls before it. */
function spansOf(call: Call, repliedAt: number, now: number): Span[] {
  const { endedAt = now, child, state } = call;
  const queuedAt = state === 'approval' ? endedAt : (call.queuedAt ?? call.startedAt ?? endedAt);
  const startedAt = call.startedAt ?? (child ? queuedAt : endedAt);
  const waits = [span('Other wait', repliedAt, queuedAt), span('Queue wait', queuedAt, startedAt)];
  const work = call.startedAt || child ? [span('Tool', startedAt, endedAt)] : [];
  return [...waits.filter(({ from, to }) => to > from), ...work];
}

/** Times count from the first turn. A conversation may rest for days, so the time before each message is left out. */
function rowsOf(steps: Step[], now: number): Row[] {
  const rows: Row[] = [];
  let [origin, end, isAfterMessage] = [0, 0, true];
  for (const step of steps) {
    if (isTurn(step)) {
      const { startedAt, endedAt } = step.reply;
      if (isAfterMessage) origin = startedAt - end;
      const wait = startedAt > origin + end ? [span('Other wait', origin + end, startedAt)] : [];
      const add = (spans: Span[], call?: Call): void => {
        const moved = spans.map((each) => ({ ...each, from: each.from - origin, to: each.to - origin }));
        rows.push({ turn: step, call, spans: moved });
        end = Math.max(end, ...moved.map(({ to }) => to));
      };
      add([...wait, span('Model', startedAt, endedAt)]);
      for (const call of step.calls) add(spansOf(call, endedAt, now), call);
    }
    isAfterMessage = !isTurn(step);
  }
  return rows;
}

/** The rows are one stop for the Tab key, because there may be hundreds. */
function moveByArrow(event: KeyboardEvent): void {
  const row = event.currentTarget as HTMLElement;
  const next = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (!(next instanceof HTMLButtonElement)) return;
  event.preventDefault();
  next.focus();
}

function RowView({ turn, call, spans, length }: Row & { length: number }): VNode {
  const { usage, costUsd } = turn.reply;
  const share = (ms: number): string => `${(ms / length) * 100}%`;
  const main = spans.at(-1);
  return (
    <button
      type="button"
      class={call ? 'row' : 'row model'}
      tabIndex={!call && turn.number === 1 ? 0 : -1}
      onKeyDown={moveByArrow}
      title={spans.map(({ label, from, to }) => `${label} ${duration(to - from)}`).join(', ')}
      onClick={() => document.getElementById(`turn-${turn.number}`)?.focus()}
    >
      <span class="name">
        {call?.isError && <Icon tone="bad" />}
        {call?.tool ?? `Turn ${turn.number}`}
      </span>
      <span class="track">
        {spans.map(({ label, tone, from, to }) => (
          <i key={label} class={tone} style={{ left: share(from), width: share(to - from) }} />
        ))}
      </span>
      <span>{duration(main && main.to - main.from)}</span>
      {!call && (
        <>
          <span class="wide">{count(usage.inputTokens + usage.cacheWriteTokens)}</span>
          <span class="wide">{count(usage.cacheReadTokens)}</span>
          <span class="wide">{count(usage.outputTokens)}</span>
          <span class="wide">{usd(costUsd)}</span>
        </>
      )}
    </button>
  );
}

export function Waterfall({ steps }: { steps: Step[] }): VNode {
  const rows = rowsOf(steps, Date.now());
  const spans = rows.flatMap((row) => row.spans);
  const length = spans.reduce((most, { to }) => Math.max(most, to), 1);
  const total = (kind: string): number =>
    spans.reduce((ms, { label, from, to }) => ms + (label === kind ? to - from : 0), 0);
  return (
    <Card title="Timeline">
      <div class="waterfall">
        <div class="row head">
          <span class="name">Step</span>
          <span class="axis">
            <span>0</span>
            <span class="wide">{duration(length / 2)}</span>
            <span>{duration(length)}</span>
          </span>
          {['Time', 'New in', 'Cached in', 'Out', 'Cost'].map((title, index) => (
            <span key={title} class={index > 0 ? 'wide' : undefined}>
              {title}
            </span>
          ))}
        </div>
        {rows.map((row) => (
          <RowView key={`${row.turn.number} ${row.call?.callId}`} {...row} length={length} />
        ))}
      </div>
      <p class="legend">
        {Object.entries(KINDS).map(([label, tone]) => (
          <span key={label}>
            <i class={`swatch ${tone}`} /> {label} <b>{duration(total(label))}</b>
          </span>
        ))}
      </p>
    </Card>
  );
}
