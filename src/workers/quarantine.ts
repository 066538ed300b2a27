/** Lets work that has crashed its workers run alone, so that the next crash is known to be its own. */
export class Quarantine {
  private company = 0;
  private onDeserted: (() => void) | undefined;
  private lastAlone: Promise<unknown> | undefined;

  get isClosed(): boolean {
    return this.lastAlone !== undefined;
  }

  /** For work that has not been claimed yet: it waits for the suspects. */
  together<T>(work: () => Promise<T>): Promise<T> {
    return this.lastAlone ? this.lastAlone.then(() => this.together(work)) : this.join(work());
  }

  /** For work that is under way: the suspects wait for it. */
  join<T>(task: Promise<T>): Promise<T> {
    this.company++;
    task.then(this.leave, this.leave);
    return task;
  }

  alone<T>(work: () => Promise<T>): Promise<T> {
    const task = Promise.resolve(this.lastAlone).then(async () => {
      while (this.company > 0) {
        await new Promise<void>((resolve) => {
          this.onDeserted = resolve;
        });
      }
      return work();
    });
    const ended: Promise<unknown> = Promise.allSettled([task]).then(() => {
      if (this.lastAlone === ended) this.lastAlone = undefined;
    });
    this.lastAlone = ended;
    return task;
  }

  private readonly leave = (): void => {
    if (--this.company === 0) this.onDeserted?.();
  };
}
