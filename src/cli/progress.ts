import { formatUsd } from '../core/money.js';
import type { BatchStatus } from '../runs/batch-view.js';
import { counted, duration, note, oneLine, paint, plain, quoted } from './terminal.js';

const BAR_CELLS = 20;
const PIPED_EVERY_MS = 5000;
/** The estimate follows the pace of about the last minute. */
const PACE_WINDOW_MS = 60_000;

export const doneOf = ({ succeeded, failed, canceled }: BatchStatus): number => succeeded + failed + canceled;

function moneyFacts({ turns, costUsd, maxCostUsd, cacheHitRate }: BatchStatus): string[] {
  if (turns === 0) return [];
  const budget = maxCostUsd === null ? '' : ` of ${formatUsd(maxCostUsd)}`;
  return [formatUsd(costUsd) + budget, `cache ${Math.round((cacheHitRate ?? 0) * 100)}%`];
}

/** A bar on a terminal, and a plain line every few seconds in a log. */
export class Progress {
  private readonly samples: { at: number; done: number }[] = [];
  private printed = { at: 0, line: '' };

  update(status: BatchStatus): void {
    const done = doneOf(status);
    const facts = [
      `${done}/${status.total} done`,
      `${status.failed} failed`,
      ...moneyFacts(status),
      this.eta(done, status.total),
    ];
    const line = plain([...facts, status.waiting?.message].filter(Boolean).join(' · '));
    if (process.stderr.isTTY) {
      const filled = Math.round((BAR_CELLS * done) / Math.max(1, status.total));
      const bar = paint('green', '█'.repeat(filled)) + paint('dim', '░'.repeat(BAR_CELLS - filled));
      process.stderr.write(
        `\r${bar} ${oneLine(line, Math.max(20, (process.stderr.columns || 100) - BAR_CELLS - 2))}\x1b[K`,
      );
    } else if (
      line !== this.printed.line &&
      (Date.now() - this.printed.at >= PIPED_EVERY_MS || done === status.total)
    ) {
      this.printed = { at: Date.now(), line };
      note(line);
    }
  }

  end(): void {
    if (process.stderr.isTTY && this.samples.length > 0) process.stderr.write('\n');
  }

  private eta(done: number, total: number): string | undefined {
    const now = Date.now();
    if (this.samples.at(-1)?.done !== done) this.samples.push({ at: now, done });
    while (this.samples.length > 2 && (this.samples[1]?.at as number) < now - PACE_WINDOW_MS) this.samples.shift();
    const [first = { at: now, done }] = this.samples;
    if (done <= first.done || done === total) return undefined;
    return `ETA ${duration(((total - done) * (now - first.at)) / (done - first.done))}`;
  }
}

const WAYS_ON = {
  budget: 'Go on with a higher --max-cost.',
  account: 'Put the key or the account right, and go on.',
  outage: 'Put that right, and go on.',
  user: '',
  canceled: 'Cancel it again if that was interrupted.',
};

export function summary(status: BatchStatus): string {
  const { succeeded, failed, canceled, total, toolErrors, paused, waiting } = status;
  const left = total - doneOf(status);
  const counts = [
    `${succeeded} succeeded`,
    failed && `${failed} failed`,
    canceled && `${canceled} canceled`,
    left && `${left} to go`,
  ];
  const facts = [`${counted(total, 'row')}: ${counts.filter(Boolean).join(', ')}`, ...moneyFacts(status)];
  if (toolErrors > 0) facts.push(counted(toolErrors, 'tool error'));
  const lines = [facts.join(' · ')];
  for (const { code, count, example } of status.causes) lines.push(`  ${count} × ${code}: ${oneLine(example, 160)}`);
  if (failed > 0) lines.push(`See them with: turnmill runs list --batch ${quoted(status.id)} --status failed`);
  if (paused) lines.push(`Paused (${paused.code}). ${paused.message} ${WAYS_ON[paused.code]}`.trim());
  else if (waiting) lines.push(waiting.message);
  return lines.join('\n');
}
