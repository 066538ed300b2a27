import { expect, test } from 'vitest';
import { reply } from '../../src/testing/index.js';
import { startFleet } from '../support/fleet.js';

test.each([
  ['clear', 'context-management-2025-06-27', 'clear_tool_uses_20250919'],
  ['compact', 'compact-2026-01-12', 'compact_20260112'],
])('contextManagement: %s is left to the API, and the history stays whole', async (contextManagement, beta, type) => {
  const summary = { type: 'compaction', content: 'So far, nothing.' };
  const script = [reply(summary, { stopReason: 'compaction' }), 'Done'];
  const { ask, model } = await startFleet({ script, agent: { contextManagement } });
  expect((await ask()).text).toBe('Done');
  const { headers, body } = model.requests[1];
  expect(headers['anthropic-beta']).toContain(beta);
  expect(body).toMatchObject({
    context_management: { edits: [{ type }] },
    messages: [{ role: 'user' }, { content: [summary] }],
  });
});
