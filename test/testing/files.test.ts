import { toFile } from '@anthropic-ai/sdk';
import { expect, test } from 'vitest';
import { start, user } from './support.js';

test.each(['stable', 'beta'])('a %s file can be used from its upload until its deletion', async (path) => {
  const { client, create, model } = await start(['Read']);
  const { files } = path === 'beta' ? client.beta : client;
  const data = Buffer.from([0x25, 0x50, 0xff, 0x00]);
  const file = await files.upload({ file: await toFile(data, 'report.pdf', { type: 'application/pdf' }) });
  expect(file).toMatchObject({ filename: 'report.pdf', mime_type: 'application/pdf', size_bytes: 4 });
  expect(await files.retrieveMetadata(file.id)).toEqual(file);
  expect(model.files).toEqual([{ ...file, data }]);

  const request = { messages: [user([{ type: 'document', source: { type: 'file', file_id: file.id } }])] };
  expect((await create(request)).stop_reason).toBe('end_turn');

  expect(await files.delete(file.id)).toEqual({ id: file.id, type: 'file_deleted' });
  await expect(files.retrieveMetadata(file.id)).rejects.toMatchObject({ status: 404 });
  await expect(create(request)).rejects.toMatchObject({ status: 404, type: 'not_found_error' });
  expect([model.files, model.refusals]).toEqual([[], [`File not found: ${file.id}`]]);
});
