import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { pages, ROOT } from './pages.js';

const helps = new Map<string, string>();

function helpOf(command: string[]) {
  const args = [join(ROOT, 'dist/cli/main.js'), ...command, '--help'];
  const help = helps.get(command.join(' ')) ?? execFileSync(process.execPath, args, { encoding: 'utf8' });
  helps.set(command.join(' '), help);
  return help;
}

/** The commands and flags among these words that the CLI's own help does not list. */
function unknownIn(line: string) {
  const words = line.replace(/'[^']*'|"[^"]*"/g, 'TEXT').split(/[\s[\]=]+/);
  const command: string[] = [];
  for (const word of words) {
    const subcommands = helpOf(command).split('\nCommands:')[1];
    if (!subcommands || !/^[a-z]/.test(word)) break;
    if (!subcommands.includes(`\n  ${word} `)) return [word];
    command.push(word);
  }
  const listed = helpOf(command).match(/(?<=^ {2}(?:-\w, )?)--?[\w-]+/gm);
  return words.filter((word) => /^--?[a-z]/.test(word) && !listed?.includes(word));
}

test('every command line in the manual names only commands and flags that exist', () => {
  const lines = pages.flatMap(({ path, prose, blocks }) => {
    const spans = Array.from(prose.matchAll(/`([^`]+)`/g), ([, code]) => code.replace(/\s+/g, ' '));
    const scripts = blocks.filter(({ language }) => ['sh', ''].includes(language));
    return [...spans, ...scripts.map(({ code }) => code.replaceAll('\\\n', ' '))].flatMap((code) =>
      Array.from(code.matchAll(/(?<=^|\s)(?<!SETUSER )turnmill +([^#&\n]+)/g), ([, line]) => ({ path, line })),
    );
  });
  expect(lines.length).toBeGreaterThan(pages.length);
  expect(lines.filter(({ line }) => unknownIn(line).length > 0)).toEqual([]);
});

test('a wrong command or flag is noticed', () => {
  expect(['runs lost', 'batch a.csv -o b.csv --max 5', 'worker --json'].map(unknownIn)).toEqual([
    ['lost'],
    ['--max'],
    ['--json'],
  ]);
});
