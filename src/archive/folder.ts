import fs from 'node:fs';
import { access, mkdir, opendir, readFile, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import type { Storage } from './storage.js';

const DRAFT = '.draft';

// These take half the time of those in node:fs/promises, which make a FileHandle for each file.
const [open, fsync, close] = [promisify(fs.open), promisify(fs.fsync), promisify(fs.close)];
const writeFile = promisify(fs.writeFile);

function ignoreMissing(error: NodeJS.ErrnoException): undefined {
  if (error.code !== 'ENOENT') throw error;
}

async function syncFolder(path: string): Promise<void> {
  // Windows cannot open a folder, and needs no such step.
  if (process.platform === 'win32') return;
  const folder = await open(path, 'r');
  await fsync(folder).finally(() => close(folder));
}

/** Makes a folder and those above it, but not `top`. */
async function makeFolder(path: string, top?: string): Promise<void> {
  if (path === top) return access(top);
  const make = (): Promise<unknown> => mkdir(path, { mode: 0o700 });
  await make()
    .catch(async (error: NodeJS.ErrnoException) => {
      ignoreMissing(error);
      await makeFolder(dirname(path), top);
      await make();
    })
    .catch((error: NodeJS.ErrnoException) => error.code === 'EEXIST' || Promise.reject(error));
  await syncFolder(dirname(path));
}

/** A folder whose files only their owner can read. */
export function openFolder(root: string): Storage {
  async function* list(folder: string): AsyncGenerator<string> {
    const entries = await opendir(join(root, folder)).catch(ignoreMissing);
    // A disk that is away must not look empty.
    if (!entries) return await access(root);
    for await (const entry of entries) {
      if (entry.isDirectory()) yield* list(`${folder}${entry.name}/`);
      else if (!entry.name.endsWith(DRAFT)) yield folder + entry.name;
    }
  }

  function remove(path: string): Promise<void> {
    return rm(path, { recursive: true }).catch(async (error: NodeJS.ErrnoException) => {
      ignoreMissing(error);
      // It was never finished, or is gone already, or else the disk is away.
      await access(root);
      for (const left of [path + DRAFT, path]) await rm(left, { force: true, recursive: true });
    });
  }

  return {
    create: () => makeFolder(root),
    async write(name, bytes) {
      const path = join(root, name);
      const writeDraft = (): Promise<void> => writeFile(path + DRAFT, bytes, { mode: 0o600, flush: true });
      await writeDraft().catch(async (error: NodeJS.ErrnoException) => {
        ignoreMissing(error);
        await makeFolder(dirname(path), root);
        await writeDraft();
      });
      await rename(path + DRAFT, path);
    },
    async flush(names) {
      await Promise.all(
        [...new Set(names.map((name) => dirname(name)))].map((folder) => syncFolder(join(root, folder))),
      );
    },
    read: (name) => readFile(join(root, name)).catch(ignoreMissing),
    list,
    async remove(names) {
      const paths = names.map((name) => join(root, name));
      const removals = await Promise.allSettled(paths.map(remove));
      for (const removal of removals) if (removal.status === 'rejected') throw removal.reason;
      for (const folder of new Set(paths.map((path) => dirname(path)))) await syncFolder(folder).catch(ignoreMissing);
    },
    close() {},
  };
}
