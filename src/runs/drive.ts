import { toWellFormedJson } from '../core/json.js';
import { type Decision, type Dispatch, leadsToModel, next, withDispatch } from '../core/next.js';
import type { PermitRequest } from '../core/pacing.js';
import type { RunResult } from '../core/result.js';
import type { Run } from '../core/run.js';
import type { CallControl } from '../store/records.js';
import type { Lease } from './lease.js';

/** What the loop cannot do by itself. */
export interface Effects {
  /** How long the run is kept once it has finished. */
  keepMs: number;
  gateOf(tool: string): CallControl['gate'];
  /** The permit that the run will need when its open calls are answered, if that can be told now. */
  nextPermit(run: Run): PermitRequest | undefined;
  /** Whatever this asks of the store travels with the dispatch, and saves a round trip. */
  dispatching?(lease: Lease, calls: Dispatch[]): void;
  /** Leaves a reply or a setback in the lease, or else waits for a permit. */
  callModel(lease: Lease): Promise<void>;
  countTokens(lease: Lease): Promise<void>;
  wait(lease: Lease, decision: Extract<Decision, { type: 'wait' }>): Promise<void>;
}

async function dispatch(
  lease: Lease,
  decision: Extract<Decision, { type: 'dispatch' }>,
  effects: Effects,
): Promise<void> {
  const { calls } = decision;
  lease.run = withDispatch(lease.run, decision);
  const committed = lease.commit(
    {
      nextPermit: leadsToModel(lease.run) ? effects.nextPermit(lease.run) : undefined,
      calls: calls.map(({ index, call, idempotent, outcome }) => ({
        index,
        tool: call.name,
        safe: idempotent,
        gate: outcome ? undefined : effects.gateOf(call.name),
      })),
    },
    calls.map(({ call: { id, name, input }, outcome }) => toWellFormedJson(outcome ?? { id, name, input })),
  );
  if (!decision.ending) effects.dispatching?.(lease, calls);
  await committed;
}

async function finish(lease: Lease, result: RunResult, keepMs: number): Promise<RunResult | undefined> {
  const error = result.error ? { code: result.error.code, message: result.error.message.slice(0, 300) } : undefined;
  const stored = await lease.commit({ finish: { status: result.status, error, keepMs } }, [toWellFormedJson(result)]);
  return stored && result;
}

/** The tool loop. It takes a run as far as it can, and gives its result if that was to the end. */
export async function drive(lease: Lease, effects: Effects): Promise<RunResult | undefined> {
  try {
    while (lease.held) {
      const decision = next(lease.run, lease.now());
      switch (decision.type) {
        case 'callModel':
          await effects.callModel(lease);
          break;
        case 'countTokens':
          await effects.countTokens(lease);
          break;
        case 'dispatch':
          await dispatch(lease, decision, effects);
          break;
        case 'wait':
          await effects.wait(lease, decision);
          break;
        case 'finish':
          return await finish(lease, decision.result, effects.keepMs);
      }
    }
    return undefined;
  } finally {
    lease.end();
  }
}
