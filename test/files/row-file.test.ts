import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, writeFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { TurnmillError } from '../../src/core/errors.js';
import { openRowFile } from '../../src/producer/files/read-rows.js';
import { fileDigest } from '../../src/producer/files/write-results.js';
import { collect, fileWith, promptsOf, refusalOf, rowsAt, rowsOf, startScript, tempFolder } from './support.js';

describe('checking a whole file', () => {
  it('refuses repeated ids, naming both lines, be they numbers or text', async () => {
    const text = '{"id":1,"prompt":"a"}\n{"id":2,"prompt":"b"}\n{"id":"1","prompt":"c"}';
    expect(await refusalOf(rowsOf('in.jsonl', text))).toContain('Line 3: The id "1" is also on line 1.');
  });

  it.each(['id,prompt\n,a\nrow-1,b\n', 'id,prompt\nrow-2,a\n,b\n'])(
    'refuses an id that a row without one would be given, in %j',
    async (text) => {
      expect(await refusalOf(rowsOf('in.csv', text))).toMatch(/Line 3: The id "row-\d" is also on line 2 \(a row/);
    },
  );

  it('lists twenty problems and counts the rest', async () => {
    const lines = (await refusalOf(rowsOf('in.jsonl', '{}\n'.repeat(25)))).split('\n');
    expect(lines).toHaveLength(22);
    expect(lines[0]).toMatch(/in\.jsonl has 25 problems/);
    expect(lines[21]).toContain('and 5 more');
  });

  it("lists the caller's refusals, and lets its bugs through", async () => {
    const throwing = (error: Error) => ({
      check: () => {
        throw error;
      },
    });
    const refusal = rowsOf('in.csv', 'prompt\na\n', throwing(new TurnmillError('conflict', 'Not this one.')));
    expect(await refusalOf(refusal)).toContain('Line 2: Not this one.');
    await expect(rowsOf('in.csv', 'prompt\na\n', throwing(new RangeError('bug')))).rejects.toThrow(RangeError);
  });

  it.each([
    [{ prompt: 'a', notes: 'é'.repeat(500_001) }, /columns come to over 1 MB/],
    [{ messages: [{ role: 'user', content: 'a'.repeat(30_000_001) }] }, /prompt is over 30 MB/],
  ])('refuses a row past limit %#', async (row, message) => {
    expect(await refusalOf(rowsOf('in.jsonl', JSON.stringify(row)))).toMatch(message);
  });

  it('says why a path cannot be read', async () => {
    expect(await refusalOf(openRowFile(join(tempFolder(), 'gone.csv')))).toMatch(/gone\.csv: it does not exist/);
    expect(await refusalOf(openRowFile(tempFolder()))).toContain('it is a folder');
  });
});

describe('an open file', () => {
  it('gives the rows that were checked on every pass, whatever is saved meanwhile', async () => {
    const path = fileWith('in.csv', 'Prompt,2024,a\nx,1,2\ny,3,4\n');
    const digest = await fileDigest(path);
    const file = await openRowFile(path);
    writeFileSync(path, 'prompt\nother\n');
    for await (const _ of file.rows()) break;
    const passes = await Promise.all([collect(file.rows()), collect(file.rows())]);
    await file.close();
    expect(passes.flat().map((row) => row.context.prompt)).toEqual(['x', 'y', 'x', 'y']);
    expect(file).toMatchObject({ count: 2, columns: ['prompt', '2024', 'a'], digest });
  });

  it.each(['{"prompt":"a"}', '[{"prompt":"a"}]', '[Draft] list\nid;prompt\n1;a'])(
    'tells the format of %j from its first bytes',
    async (text) => {
      expect(await promptsOf('in.dat', text)).toEqual(['a']);
    },
  );

  it.skipIf(process.platform === 'win32')('reads a pipe', async () => {
    const pipe = join(tempFolder(), 'pipe');
    execFileSync('mkfifo', [pipe]);
    const [rows] = await Promise.all([rowsAt(pipe), writeFile(pipe, 'prompt\na\n')]);
    expect(rows.map((row) => row.context)).toEqual([{ prompt: 'a' }]);
  });

  it('reads standard input, and leaves no copy of it after kill -9', async () => {
    const folder = tempFolder();
    const child = startScript(
      `for await (const row of (await openRowFile('-')).rows()) console.log(row.id);
       setInterval(() => {}, 1000);`,
      { TMPDIR: folder },
    );
    child.stdin.end('id,prompt\n007,a\n');
    expect(String(await once(child.stdout, 'data'))).toBe('007\n');
    child.kill('SIGKILL');
    await once(child, 'exit');
    expect(readdirSync(folder)).toEqual([]);
  });
});

const samples = fileURLToPath(new URL('../../../shared/inputs', import.meta.url));
if (!existsSync(samples)) console.warn(`Skipping the shared samples: ${samples} is absent.`);

describe.skipIf(!existsSync(samples))('the shared samples', () => {
  const read = async (name: string) => (await rowsAt(join(samples, name))).map(({ line, ...row }) => row);

  it.each(['excel-semicolons.csv', 'title-row.csv', 'windows.jsonl'])('reads %s like clean.csv', async (name) => {
    const clean = await read('clean.csv');
    expect(clean.map((row) => row.id)).toEqual(['007', '9007199254740993', 'c']);
    expect(await read(name)).toEqual(clean);
  });

  it('keeps the line separators in a prompt', async () => {
    expect(await read('line-separator.jsonl')).toMatchObject([
      { input: [{ content: expect.stringMatching(/\u2028.*\u2029/) }] },
    ]);
  });

  it('refuses a repeated id and Latin-1', async () => {
    expect(await refusalOf(read('repeated-id.jsonl'))).toMatch(/Line 3: .* line 1/);
    expect(await refusalOf(read('latin1.csv'))).toContain('not UTF-8');
  });
});
