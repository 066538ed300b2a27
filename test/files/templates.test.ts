import { join } from 'node:path';
import { describe, expect, it } from 'vitest';
import { fileWith, promptsOf, refusalOf, rowsAt, rowsOf, tempFolder } from './support.js';

describe('a prompt template', () => {
  it('matches a header in another case or with spaces', async () => {
    const text = ' SUBJECT ,Ticket Body,a.b\nx,y,z\n';
    expect(await promptsOf('in.csv', text, '{{ subject }} {{ticket_body}} {{a.b}}')).toEqual(['x y z']);
  });

  it('never expands what a cell holds', async () => {
    expect(await promptsOf('in.csv', 'a,b\n{{b}} $& $1,x\n', '{{a}}!')).toEqual(['{{b}} $& $1!']);
  });

  it('leaves JSON in the template alone, and can say two braces', async () => {
    expect(await promptsOf('in.csv', 'a\nx\n', '{{"k": 1}} {{"{{"}}a}} {{a}}')).toEqual(['{{"k": 1}} {{a}} x']);
  });

  it('reaches into JSON', async () => {
    const text = '{"user":{"Name":"Al","tags":["a"],"boss":null},"ok":false}';
    const template = '{{user.name}} {{user.tags}} {{ok}} <{{user.boss.name}}>';
    expect(await promptsOf('in.jsonl', text, template)).toEqual(['Al ["a"] false <>']);
  });

  it('may be the same for every row', async () => {
    expect(await promptsOf('in.csv', 'Title\na;b\n1;2\n3;4\n', 'Look it up')).toEqual(['Look it up', 'Look it up']);
  });

  it.each([
    ['in.csv', 'Week 1\nid,subject\n1,a\n', '{{x}} {{y}}', /Line 2: .* "x", "y". The columns are "id", "subject"/],
    ['in.jsonl', '{"a":1}\n{"b":1}', '{{a}}', /Line 2: There is no column "a". The columns are "b"/],
    ['in.jsonl', '{"a":1}', '{{constructor}}', /no column "constructor"/],
    ['in.csv', 'id,a\n1,x\nTotal,\n', 'Say {{a}}', /Line 3: The row is empty in all that the prompt uses: "a"/],
    ['in.csv', 'a\nx\n', 'Say {a}', /A column is written \{\{a\}\}/],
    ['in.jsonl', '{"custom_id":"a","params":{"messages":[]}}', 'Hi', /Drop --prompt/],
  ])('reports what it cannot fill before any row is given, case %#', async (name, text, prompt, message) => {
    expect(await refusalOf(rowsOf(name, text, { prompt }))).toMatch(message);
  });
});

function png(width: number, bytes = 40) {
  const image = Buffer.alloc(bytes);
  image.write('\x89PNG\r\n\x1a\n\0\0\0\rIHDR', 'latin1');
  image.writeUInt32BE(width, 16);
  image.writeUInt32BE(1, 20);
  return image;
}

describe('attachments', () => {
  it('are found beside the input and typed by their content', async () => {
    const folder = tempFolder();
    const pdf = fileWith('a.pdf', '%PDF-1.7\n', folder);
    const image = fileWith('b.jpg', png(10), folder);
    const input = fileWith('in.csv', 'note,File\n,a.pdf\nx, b.jpg \ny,\n', folder);
    const rows = await rowsAt(input, { prompt: 'Read it. {{note}}', attach: './{{file}}' });
    expect(rows.map((row) => row.attachment)).toEqual([
      { path: pdf, mediaType: 'application/pdf' },
      { path: image, mediaType: 'image/png' },
      undefined,
    ]);
  });

  it('are refused when missing, of another kind or too large', async () => {
    const folder = tempFolder();
    fileWith('text.pdf', 'hello', folder);
    fileWith('wide.png', png(8001), folder);
    fileWith('heavy.png', png(10, 7_500_001), folder);
    const input = fileWith('in.csv', 'f\ngone.pdf\ntext.pdf\nwide.png\nheavy.png\n.\n', folder);
    const refusal = await refusalOf(rowsAt(input, { prompt: 'Read it', attach: '{{f}}' }));
    expect(refusal.split('\n').slice(1)).toEqual([
      expect.stringContaining(`Line 2: Cannot read the attachment ${join(folder, 'gone.pdf')}: it does not exist`),
      expect.stringMatching(/Line 3: .* is not a PDF/),
      expect.stringMatching(/Line 4: .* Scale it down/),
      expect.stringMatching(/Line 5: .* Scale it down/),
      expect.stringMatching(/Line 6: .* not a file/),
    ]);
  });
});
