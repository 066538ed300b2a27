import { spawn } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished } from 'vitest';
import { openRowFile, type RowFileOptions } from '../../src/producer/files/read-rows.js';

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'files-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

export function fileWith(name: string, content: string | Buffer, folder = tempFolder()) {
  const path = join(folder, name);
  writeFileSync(path, content);
  return path;
}

export async function collect<T>(items: AsyncIterable<T>) {
  const all: T[] = [];
  for await (const item of items) all.push(item);
  return all;
}

export async function rowsAt(path: string, options?: RowFileOptions) {
  const file = await openRowFile(path, options);
  try {
    const rows = await collect(file.rows());
    expect(rows).toHaveLength(file.count);
    return rows;
  } finally {
    await file.close();
  }
}

export function rowsOf(name: string, content: string | Buffer, options?: RowFileOptions) {
  return rowsAt(fileWith(name, content), options);
}

export async function promptsOf(name: string, content: string, prompt?: string) {
  return (await rowsOf(name, content, { prompt })).map((row) => row.input[0]?.content);
}

export async function refusalOf(attempt: Promise<unknown>): Promise<string> {
  await expect(attempt).rejects.toMatchObject({ name: 'TurnmillError', code: 'invalid_input' });
  return attempt.then(String, (error) => error.message);
}

/** Runs a script in a process of its own, with `openRowFile` and `writeResults` in scope. */
export function startScript(script: string, env: Record<string, string> = {}) {
  const source = (name: string) => JSON.stringify(new URL(`../../src/producer/files/${name}.ts`, import.meta.url));
  const program = `
    const jiti = (await import('jiti')).createJiti(process.cwd(), { fsCache: false });
    const { openRowFile } = await jiti.import(${source('read-rows')});
    const { writeResults } = await jiti.import(${source('write-results')});
    ${script}`;
  const child = spawn(process.execPath, ['--input-type=module', '-e', program], {
    cwd: fileURLToPath(new URL('../..', import.meta.url)),
    env: { ...process.env, ...env },
    stdio: ['pipe', 'pipe', 'inherit'],
  });
  onTestFinished(() => void child.kill('SIGKILL'));
  return child;
}
