import type { VNode } from 'preact';
import { api } from '../api.js';
import { json } from '../format.js';
import { Action } from './action.js';
import { Text } from './text.js';

/** Approving asks first too, because a live list may move under the pointer. */
export function Decision(call: { runId: string; callId: string; tool: string; input: unknown }): VNode {
  const { runId, callId, tool, input } = call;
  const decide = (verdict: 'approve' | 'deny', reason?: string): Promise<unknown> =>
    api(`POST /api/runs/:id/${verdict}`, { ids: [runId], body: { callId, reason, by: 'the dashboard' } });
  return (
    <div class="actions">
      <Action label="Deny" look="danger" question={`Deny this call to ${tool}?`} run={(f) => decide('deny', f.reason)}>
        <Text code text={json(input)} />
        <label>
          Reason, which the model is told (optional)
          <input name="reason" autocomplete="off" />
        </label>
      </Action>
      <Action
        label="Approve"
        look="primary"
        question={`Let ${tool} run with this input?`}
        run={() => decide('approve')}
      >
        <Text code text={json(input)} />
      </Action>
    </div>
  );
}
