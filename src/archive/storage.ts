/**
 * Where an archive's objects are kept. A name is a relative path that `names.ts` made, and is written at most once. A
 * name that ends in a slash stands for all that is under it.
 */
export interface Storage {
  /** Makes the place itself, where that is possible. A write never does, so that a disk which is gone is noticed. */
  create(): Promise<void>;
  /** Once this resolves the object is there whole. Until then no reader sees it. */
  write(name: string, bytes: Uint8Array): Promise<void>;
  /** Once this resolves, these objects that have been written survive a loss of power. */
  flush(names: string[]): Promise<void>;
  /** Undefined if there is no such object. */
  read(name: string): Promise<Buffer | undefined>;
  /** The names that are under a folder, at any depth and in no order. */
  list(folder: string): AsyncIterable<string>;
  /** What is not there counts as removed. It fails for an object that is refused, once it has removed the others. */
  remove(names: string[]): Promise<void>;
  close(): void;
}
