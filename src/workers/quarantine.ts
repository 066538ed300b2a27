/** Lets work that has crashed its workers run alone, so that the next crash is known to be its own. */
export class Quarantine {
  private readonly company = new Set<Promise<unknown>>();
  private lastAlone: Promise<unknown> | undefined;

  get isClosed(): boolean {
    return this.lastAlone !== undefined;
  }

  /** For work that has not been claimed yet: it waits for the suspects. */
  async together<T>(work: () => Promise<T>): Promise<T> {
    while (this.lastAlone) await this.lastAlone;
    return this.join(work());
  }

  /** For work that is under way: the suspects wait for it. */
  join<T>(task: Promise<T>): Promise<T> {
    this.company.add(task);
    return task.finally(() => this.company.delete(task));
  }

  alone<T>(work: () => Promise<T>): Promise<T> {
    const task = Promise.resolve(this.lastAlone).then(async () => {
      while (this.company.size > 0) await Promise.allSettled(this.company);
      return work();
    });
    const ended: Promise<unknown> = Promise.allSettled([task]).then(() => {
      if (this.lastAlone === ended) this.lastAlone = undefined;
    });
    this.lastAlone = ended;
    return task;
  }
}
