import type { Json } from '../core/json.js';
import type { Approval } from '../core/outcome.js';
import type { RunResult } from '../core/result.js';
import type { ToolCall } from '../core/tool.js';

interface StoredApproval {
  runId: string;
  agent: string;
  group?: string;
  rowId?: string;
  askedAt: number;
  expiresAt: number;
  call: ToolCall;
}

type OneCall = { id: string; callId: string; token: string };

export interface GateOperations {
  /** Each says whether the call was still open to it. */
  decide: [OneCall & { approval: Omit<Approval, 'at'> }, boolean];
  complete: [OneCall, boolean];
  approvals: [{ id?: string; group?: string; limit: number }, StoredApproval[]];
}

export interface Continued {
  state: 'sent' | 'conflict' | 'dependent' | 'dropped' | 'backlog' | 'crowded';
  round?: number;
}

export interface ConversationOperations {
  send: [{ id: string; sendId: string; hash: string; most: number }, Continued | null];
  fork: [{ id: string; newId: string; hash: string; entries: number }, Continued | null];
  delete: [{ id: string }, { state: 'deleted' | 'absent' | 'busy'; children?: string[] }];
  hook: [{ id: string; job: string }, { stamp: number[]; result: RunResult; context?: Json } | null];
  endHook: [{ id: string; job: string }, null];
}
