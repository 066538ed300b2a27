import { execFile } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';

test('the wrong-id example shows the 400, then the answer', async () => {
  const example = fileURLToPath(new URL('../../examples/wrong-id/index.mjs', import.meta.url));
  const { stdout } = await promisify(execFile)(process.execPath, [example]);
  expect(stdout).toMatch(/^400 .*unexpected `tool_use_id`.*toolu_wrong.*^200 In Tokyo it is 18°C and sunny\./ms);
});
