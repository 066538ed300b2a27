/** Upper bounds in milliseconds, the same for every duration. */
export const DURATION_BUCKETS: readonly number[] = [
  1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 60_000, 150_000, 600_000,
];
const LABELS = [...DURATION_BUCKETS, 'inf'];

/**
 * Counts what a process does until it is next stored, so that no call pays for a write. A field is its name and its
 * labels, parted by spaces. A process that is killed loses its last second.
 */
export class Stats {
  private fields = new Map<string, number>();
  private readonly histograms = new Map<string, { sum: number; counts: number[] }>();

  add(field: string, amount = 1): void {
    if (amount !== 0) this.fields.set(field, (this.fields.get(field) ?? 0) + amount);
  }

  /** Adds to `<field> sum`, and to `<field> <bound>` for the first bound that holds it, or `<field> inf`. */
  time(field: string, ms: number): void {
    const histogram = this.histograms.get(field) ?? { sum: 0, counts: new Array<number>(LABELS.length).fill(0) };
    this.histograms.set(field, histogram);
    const bucket = DURATION_BUCKETS.findIndex((bound) => ms <= bound);
    (histogram.counts[bucket < 0 ? DURATION_BUCKETS.length : bucket] as number)++;
    histogram.sum += ms;
  }

  take(): Record<string, number> | undefined {
    for (const [field, { sum, counts }] of this.histograms) {
      this.add(`${field} sum`, sum);
      for (const [bucket, count] of counts.entries()) this.add(`${field} ${LABELS[bucket]}`, count);
    }
    this.histograms.clear();
    if (this.fields.size === 0) return undefined;
    const taken = Object.fromEntries(this.fields);
    this.fields = new Map();
    return taken;
  }
}
