/** A worker stops in two stages. Listeners are kept in sets, because there may be thousands. */
export class Stage {
  reached = false;
  private readonly listeners = new Set<() => void>();

  /** Calls back when the stage is reached, at once if it has been. Gives the function that stops listening. */
  listen(listener: () => void): () => void {
    if (this.reached) listener();
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  reach(): void {
    this.reached = true;
    for (const listener of this.listeners) listener();
  }

  /** Ends early when the stage is reached. */
  async sleep(ms: number): Promise<void> {
    await within(ms, undefined, this);
  }
}

export interface Shutdown {
  /** Take nothing new, and finish or hand back what is held. */
  draining: Stage;
  /** The grace period is over. */
  forced: Stage;
}

/** Waits for a task, but no longer than a time or than until a stage is reached. */
export async function within(ms: number, task?: Promise<unknown>, stage?: Stage): Promise<void> {
  let timer: NodeJS.Timeout | undefined;
  let unlisten: (() => void) | undefined;
  await new Promise<unknown>((resolve) => {
    timer = setTimeout(resolve, ms);
    unlisten = stage?.listen(() => resolve(undefined));
    task?.then(resolve, resolve);
  });
  clearTimeout(timer);
  unlisten?.();
}
