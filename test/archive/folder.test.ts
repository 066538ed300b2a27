import { readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openFolder } from '../../src/archive/folder.js';
import { collect } from '../conversations/support.js';
import { newFolder } from './places.js';

test("a folder's files are private, and what a killed writer left goes with its object", async () => {
  const parent = newFolder();
  const storage = openFolder(join(parent, 'archive'));
  await expect(storage.write('a/b/1', Buffer.from('secret'))).rejects.toThrow('ENOENT');
  await storage.create();
  await storage.write('a/b/1', Buffer.from('secret'));
  const modes = readdirSync(parent, { recursive: true }).map((name) => statSync(join(parent, name)).mode & 0o777);
  expect(modes).toEqual([0o700, 0o700, 0o700, 0o600]);

  writeFileSync(join(parent, 'archive/a/b/2.draft'), 'sec');
  expect(await collect(storage.list('a/'))).toEqual(['a/b/1']);
  await storage.remove(['a/b/2']);
  expect(readdirSync(join(parent, 'archive/a/b'))).toEqual(['1']);
});

test('an object that cannot be removed does not keep the others there', async () => {
  const storage = openFolder(newFolder());
  await storage.create();
  for (const name of ['a/1', 'a/2']) await storage.write(name, Buffer.from('secret'));
  await expect(storage.remove(['a/1/under-a-file', 'a/2'])).rejects.toThrow('ENOTDIR');
  expect(await collect(storage.list('a/'))).toEqual(['a/1']);
});
