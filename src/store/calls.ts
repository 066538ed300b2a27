import { type Json, parseJson, toWellFormedJson } from '../core/json.js';
import type { Approval, Outcome } from '../core/outcome.js';
import type { RateLimit, ToolCall } from '../core/tool.js';
import type { Holder } from './holder.js';
import type { Link, Operation } from './link.js';
import { sendOutcome } from './outcomes.js';
import { parsed, type Text } from './replies.js';
import type { CallControl, RunControl } from './schema/index.js';

export interface Gate {
  gate: NonNullable<CallControl['gate']>;
  timeoutMs?: number;
  perKey?: Omit<NonNullable<CallControl['perKey']>, 'member'>;
  resource?: string;
  share?: { key: string; forMs: number };
}

/** How one worker runs a tool. */
export interface ToolTerms {
  idempotent: boolean;
  readOnly?: boolean;
  deadlineMs: number;
  limit?: Required<RateLimit>;
  concurrency?: number;
  /** The agents that have the tool in this worker's config. */
  agents: Record<string, true>;
}

/** An owner's claim on a call that it runs itself, which is stored with the call's dispatch. */
export type OwnClaim = Pick<ToolTerms, 'idempotent' | 'deadlineMs'> & { token: string };

/** A call that has crashed its workers, and is not claimed until it can run alone. */
export interface SuspectCall {
  suspect: true;
  runId: string;
  job?: string;
  index: number;
}

export interface ClaimedCall
  extends Omit<SuspectCall, 'suspect'>,
    Pick<RunControl, 'seq' | 'createdAt' | 'timed' | 'group' | 'tenant'> {
  suspect?: undefined;
  tries: number;
  /** Both when it was dispatched and now. */
  idempotent: boolean;
  secret: string;
  trace?: string;
  queuedMs: number;
  approved?: true;
  resource?: string;
  batch?: { key: string; resumes: number };
  call: ToolCall;
  context?: Json;
}

export interface AttemptEnd {
  outcome?: Outcome;
  /** No outcome yet: after a backoff, after a pause of the whole queue, behind another gate, or at once elsewhere. */
  again?: { afterMs: number } | { pauseMs: number; reason: string } | Gate | Record<string, never>;
  /** With an approval's gate: the call as it is to be shown. */
  call?: ToolCall;
  /** The word that its job is shown to have failed with. */
  failure?: string;
  /** Equal calls may be answered with its outcome, if their key begins with this. */
  sharable?: string;
}

/** Names a call of a run's open turn. */
export interface CallAddress {
  id: string;
  index: number;
  callId: string;
}

export interface StoredApproval {
  run: RunControl;
  index: number;
  control: CallControl;
  call: ToolCall;
}

export function claimedCall([head, call, context]: Text[]): ClaimedCall | SuspectCall {
  return Object.assign(JSON.parse(head as string), { call: parsed(call), context: parsed(context) });
}

/** The calls of runs' open turns: what workers, people and outside systems do with them. */
export class CallStore {
  constructor(private readonly link: Link) {}

  /** For a call whose job the token holds, or whose run is its `owner`'s. Asking again tells whether it is still held. */
  async claim(
    holder: Holder,
    terms: { index: number; tool: ToolTerms; alone: boolean; owner?: string; callId?: string },
  ): Promise<ClaimedCall | SuspectCall | undefined> {
    const reply = await this.link.send<Text[] | 'null'>({
      op: 'claim',
      access: 'grow',
      args: Object.assign({}, holder, terms),
    });
    return reply === 'null' ? undefined : claimedCall(reply);
  }

  /** Records how an attempt ended, if the token still counts, and ends the holder's job. */
  endAttempt(holder: Holder, index?: number, end: AttemptEnd = {}): Promise<unknown> {
    const { outcome, again, call, failure, sharable } = end;
    const operation: Operation = {
      op: 'endAttempt',
      access: 'grow',
      args: { index, again, failure, sharable, ...holder },
    };
    if (call) operation.payloads = [toWellFormedJson(call)];
    return outcome ? sendOutcome(this.link, operation, outcome) : this.link.send(operation);
  }

  /** `event` is JSON, for the run's viewers. */
  async tellProgress(id: string, index: number, event: string): Promise<void> {
    await this.link.send({ op: 'progress', access: 'read', args: { id, index }, payloads: [event] });
  }

  /** False if the call no longer waits for a decision. */
  decide(call: CallAddress, approval: Omit<Approval, 'at'>): Promise<boolean> {
    return this.link.ask({ op: 'decide', access: 'grow', once: true, args: { ...call, approval } });
  }

  /** False if the call has an outcome already. */
  async complete(call: CallAddress, outcome: Outcome): Promise<boolean> {
    return JSON.parse(
      await sendOutcome(this.link, { op: 'complete', access: 'grow', once: true, args: call }, outcome),
    );
  }

  /** The calls that wait for a decision, oldest first: under one run, in one batch, or all. */
  async approvals({ id, group }: { id?: string; group?: string }, limit: number): Promise<StoredApproval[]> {
    const { link } = this;
    const scope = id === undefined ? (group ?? 'all') : `run:${id}`;
    const [members] = await link.read<[string[]]>(['ZRANGE', link.keys.approvals(scope), 0, limit - 1]);
    const found = await Promise.all(members.map((member) => this.approval(member)));
    return found.flatMap((approval) => approval ?? []);
  }

  private async approval(member: string): Promise<StoredApproval | undefined> {
    const { link } = this;
    const [index, id] = [Number.parseInt(member, 10), member.slice(member.indexOf(' ') + 1)];
    const [run, [control, call]] = await link.fetch((redis) =>
      Promise.all([
        redis.hget(link.keys.run(id), 'control'),
        redis.hmget(link.keys.calls(id), `control:${index}`, `use:${index}`),
      ]),
    );
    const pending = parsed<CallControl>(control);
    if (!run || !call || pending?.gate !== 'approval') return undefined;
    return { run: JSON.parse(run), index, control: pending, call: parseJson<ToolCall>(call) };
  }
}
