import type { ReadyAgent } from '../../config/agent.js';
import type { ReadyConfig } from '../../config/config.js';
import type { Json } from '../../core/json.js';
import type { Answer } from '../../core/outcome.js';
import type { OutputCheck } from '../../core/output.js';
import { keepMsOf } from '../../core/retention.js';
import type { Progress, Run } from '../../core/run.js';
import type { ReadyTool, ToolCall } from '../../core/tool.js';
import { openLease } from '../../engine/acquire.js';
import { drive, type Effects } from '../../engine/drive.js';
import type { Delivery, PassedCall } from '../../store/bullmq/consumer.js';
import type { Gate } from '../../store/calls.js';
import type { Holder } from '../../store/holder.js';
import { agentQueue } from '../../store/schema/index.js';
import type { Store } from '../../store/store.js';
import type { Parking, TakenRun } from '../../store/turns.js';
import { inSpan } from '../../telemetry/spans.js';
import { Screening } from '../../tools/approval.js';
import type { Handover } from '../../tools/invoke.js';
import { checkOutput } from '../../tools/output.js';
import { keyFailure, limitsOf } from '../../tools/per-key.js';
import { shareOf } from '../../tools/share.js';
import type { CallRunner } from '../calls/call-runner.js';
import type { Toolbox } from '../calls/toolbox.js';
import { Quarantine } from '../quarantine.js';
import { tickRowClock } from '../row-clock.js';
import { type Shutdown, within } from '../shutdown.js';
import type { ModelCaller } from './model-caller.js';
import { OwnCalls } from './own-calls.js';

const OUTPUT_CHECK_MS = 60_000;

function delayOf({ until, waiting }: NonNullable<Progress['delay']>): Parking['delay'] {
  return { endsAt: until, wait: [waiting.code === 'account' ? 'account' : 'model_retry', waiting.message] };
}

export interface CoordinatorParts {
  store: Store;
  config: ReadyConfig;
  modelCaller: ModelCaller;
  shutdown: Shutdown;
  toolbox: Toolbox;
  /** The tools that run in the coordinator, by name. */
  ownTools: Map<string, CallRunner>;
  /** Tells this process's own consumer of a tool's queue, if it has one, that a call is coming. */
  expectCall(tool: string, call: PassedCall): void;
}

/** Drives the runs of one agent, giving the loop its model and its waiting. */
export class Coordinator {
  /** Suspect runs go one at a time. */
  private readonly suspects = new Quarantine();

  constructor(
    private readonly agent: ReadyAgent,
    private readonly parts: CoordinatorParts,
  ) {}

  async runJob({ work, token }: Delivery<TakenRun>): Promise<void> {
    const holder = { id: work.runId, token, queue: agentQueue(this.agent.name), job: work.job };
    if (!work.suspect) return this.advance(holder, work);
    return this.suspects.alone(async () => {
      const { store, shutdown } = this.parts;
      const acquired = !shutdown.draining.reached && (await store.turns.acquire(holder));
      if (acquired) await this.advance(holder, acquired);
    });
  }

  private async advance(holder: Holder, taken: TakenRun): Promise<void> {
    const work = await taken.load();
    if (!work) return void (await this.parts.store.turns.park(holder, { handBack: true }));
    const { store, config, shutdown } = this.parts;
    const { name: agent } = this.agent;
    const attributes = {
      'gen_ai.provider.name': 'anthropic',
      'gen_ai.agent.name': agent,
      'gen_ai.conversation.id': holder.id,
    };
    return inSpan('invoke_agent', agent, work.control.trace, attributes, async (span) => {
      const lease = await openLease(store, holder, work, this.agent, config.prices);
      span.setAttributes({ 'gen_ai.request.model': lease.run.agent.model });
      const unlisten = shutdown.draining.listen(() => lease.nudge());
      const isTimed = work.control.timed || (lease.run.inBatch && lease.run.agent.timeoutMs !== undefined);
      const stopTicking = isTimed ? tickRowClock(store, holder.id) : undefined;
      const result = await drive(lease, this.effects(work.context ?? null)).finally(() => {
        unlisten();
        stopTicking?.();
      });
      if (!result) return;
      const { runId, status, error, turns, costUsd } = result;
      if (error) span.fail(error.code);
      store.stats.add(`runs ${agent} ${status}`);
      store.log[error ? 'info' : 'debug']({ runId, agent, status, error, turns, costUsd }, 'Run finished');
    });
  }

  private async gateOf(call: ToolCall, context: Json): Promise<Gate | Handover | Answer> {
    const { config, ownTools } = this.parts;
    const tool = config.tools.get(call.name);
    const limits = tool?.perKey && (await this.keyLimitsOf(tool, call, context));
    if (limits && 'content' in limits) return limits;
    const open: Gate = { gate: ownTools.has(call.name) ? 'coordinator' : 'queue' };
    const gate = tool?.needsApproval ? await this.screen(tool, call, context) : open;
    if (!('gate' in gate) || !tool || !(limits || tool.resource || tool.share)) return gate;
    const share = tool.share && (await within(tool.timeoutMs, shareOf(tool, call)));
    return { ...gate, ...limits, resource: tool.resource?.name, share };
  }

  private async keyLimitsOf(tool: ReadyTool, call: ToolCall, context: Json): ReturnType<typeof limitsOf> {
    await this.parts.toolbox.share([tool]);
    return (await within(tool.timeoutMs, limitsOf(tool, call, context))) ?? keyFailure(tool, 'took too long.');
  }

  private async screen(tool: ReadyTool, call: ToolCall, context: Json): Promise<Gate | Handover | Answer> {
    const { store, toolbox } = this.parts;
    await toolbox.share([tool]);
    const screening = new Screening(tool, call, store.log);
    const screened = screening.obstacle(context).then((found) => found ?? ({ gate: 'queue' } as const));
    return (await within(tool.timeoutMs, screened)) ?? screening.gate;
  }

  /** A run that began under another schema is held to the one that the model was given. */
  private async checkOutput({ agent, progress }: Run): Promise<OutputCheck> {
    const { output, snapshot } = this.agent;
    const isCurrent = output && JSON.stringify(agent.output) === JSON.stringify(snapshot.output);
    const isEmpty = progress.ending && 'empty' in progress.ending;
    const checked = checkOutput(isEmpty ? '' : progress.text, agent.output ?? {}, isCurrent ? output : undefined);
    return (
      (await within(OUTPUT_CHECK_MS, checked)) ?? {
        problems: `The output schema did not answer in ${OUTPUT_CHECK_MS} ms.`,
      }
    );
  }

  private effects(context: Json): Effects {
    const { config, shutdown, modelCaller, ownTools } = this.parts;
    const ownCalls = new OwnCalls(ownTools, context);
    const effects: Effects = {
      keepMs: keepMsOf(config, this.agent.name),
      hook: this.agent.onFinish !== undefined,
      gateOf: (call) => this.gateOf(call, context),
      checkOutput: (run) => this.checkOutput(run),
      nextPermit: (run) => modelCaller.nextPermit(run, this.agent.name),
      countTokens: (lease) => modelCaller.countTokens(lease),

      dispatch: (lease, action) => {
        const committed = ownCalls.dispatch(lease, action);
        for (const { call, index } of action.calls)
          this.parts.expectCall(call.name, { id: lease.run.id, index, agent: this.agent.name });
        return committed;
      },

      callModel: async (lease) => {
        if (shutdown.draining.reached) return lease.handBack();
        if (await modelCaller.ask(lease, this.agent.name, effects)) return;
        return lease.wait({ forPermit: true });
      },

      wait: async (lease, { delay }) => {
        if (shutdown.draining.reached) {
          await ownCalls.settled();
          return lease.handBack();
        }
        ownCalls.start(lease);
        return lease.wait({ delay: delay && delayOf(delay), keep: ownCalls.areRunning });
      },
    };
    return effects;
  }
}
