/** Upper bounds in milliseconds, the same for every duration. */
export const DURATION_BUCKETS: readonly number[] = [
  1, 2.5, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 60_000, 150_000, 600_000,
];

/**
 * Counts what a process does until it is next stored, so that no call pays for a write. A field is its name and its
 * labels, parted by spaces. A process that is killed loses its last second.
 */
export class Stats {
  private fields = new Map<string, number>();

  add(field: string, amount = 1): void {
    if (amount !== 0) this.fields.set(field, (this.fields.get(field) ?? 0) + amount);
  }

  /** Adds to `<field> sum`, and to `<field> <bound>` for the first bound that holds it, or `<field> inf`. */
  time(field: string, ms: number): void {
    this.add(`${field} ${DURATION_BUCKETS.find((bound) => ms <= bound) ?? 'inf'}`);
    this.add(`${field} sum`, ms);
  }

  take(): Record<string, number> | undefined {
    if (this.fields.size === 0) return undefined;
    const taken = Object.fromEntries(this.fields);
    this.fields = new Map();
    return taken;
  }
}
