import { type Dispatcher, util } from 'undici';

export interface Head {
  status: number;
  headers: Record<string, string | string[]>;
}

const utf8 = new TextDecoder();

/**
 * A response as it comes from undici's dispatcher. A stream for each would cost a few percent of a worker's time, and a
 * reply is read as fast as it comes. These callbacks are deprecated, but Node 20's own dispatcher knows no others.
 */
export class Incoming implements Dispatcher.DispatchHandler, AsyncIterable<Buffer> {
  private readonly chunks: Buffer[] = [];
  private isOver = false;
  private failure: Error | undefined;
  private abort: ((reason: Error) => void) | undefined;
  private onChange: (() => void) | undefined;

  constructor(
    private readonly onHead: (head: Head) => void,
    private readonly onFailure: (error: Error) => void,
    /** Any of them hangs up. */
    private readonly signals: AbortSignal[],
  ) {
    for (const signal of signals) signal.addEventListener('abort', this.hangUp);
    if (signals.some(({ aborted }) => aborted)) this.hangUp();
  }

  readonly hangUp = (): void => {
    if (this.isOver) return;
    const { abort } = this;
    const reason = new DOMException('The request was aborted.', 'AbortError');
    this.onError(reason);
    abort?.(reason);
  };

  onConnect(abort: (reason: Error) => void): void {
    this.abort = abort;
    if (this.failure) abort(this.failure);
  }

  onHeaders(status: number, raw: Buffer[]): boolean {
    if (status >= 200) this.onHead({ status, headers: util.parseHeaders(raw) });
    return true;
  }

  onData(chunk: Buffer): boolean {
    this.chunks.push(chunk);
    this.onChange?.();
    return true;
  }

  onComplete(): void {
    this.isOver = true;
    this.abort = undefined;
    for (const signal of this.signals) signal.removeEventListener('abort', this.hangUp);
    this.onChange?.();
  }

  onError(error: Error): void {
    if (this.isOver) return;
    this.failure = error;
    this.onFailure(error);
    this.onComplete();
  }

  async text(): Promise<string> {
    while (!this.isOver) await this.change();
    if (this.failure) throw this.failure;
    return utf8.decode(Buffer.concat(this.chunks.splice(0)));
  }

  /** A reader that leaves early hangs up. */
  async *[Symbol.asyncIterator](): AsyncGenerator<Buffer> {
    try {
      while (this.chunks.length > 0 || !this.isOver) {
        if (this.chunks.length > 0) yield Buffer.concat(this.chunks.splice(0));
        else await this.change();
      }
      if (this.failure) throw this.failure;
    } finally {
      this.hangUp();
    }
  }

  private change(): Promise<void> {
    return new Promise((resolve) => {
      this.onChange = resolve;
    });
  }
}
