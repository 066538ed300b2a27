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

/** Waits for a task, but no longer than a time or than until a stage is reached. Gives its value, if it had one by then. */
export async function within<T>(ms: number, task?: Promise<T>, stage?: Stage): Promise<T | undefined> {
  let timer: NodeJS.Timeout | undefined;
  let unlisten: (() => void) | undefined;
  const value = await new Promise<T | undefined>((resolve) => {
    const giveUp = (): void => resolve(undefined);
    timer = setTimeout(giveUp, ms);
    unlisten = stage?.listen(giveUp);
    task?.then(resolve, giveUp);
  });
  clearTimeout(timer);
  unlisten?.();
  return value;
}
