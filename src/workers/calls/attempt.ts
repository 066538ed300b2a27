import { READ_RESULT } from '../../core/excerpt.js';
import { MAY_HAVE_HAPPENED, type Outcome } from '../../core/outcome.js';
import { backoffMs } from '../../core/setback.js';
import { type ReadyTool, untilLapse } from '../../core/tool.js';
import type { AttemptEnd, ClaimedCall, ToolTerms } from '../../store/calls.js';
import type { Holder } from '../../store/holder.js';
import { groupNameOf, tenantOf, toolQueue } from '../../store/schema/index.js';
import type { Store } from '../../store/store.js';
import { inSpan } from '../../telemetry/spans.js';
import { Screening } from '../../tools/approval.js';
import { toJsonText } from '../../tools/content.js';
import { createContext } from '../../tools/context.js';
import type { CallContext, Verdict } from '../../tools/invoke.js';
import { definitionOf, isSharable } from '../../tools/share.js';
import type { Outages } from '../outages.js';
import type { Quarantine } from '../quarantine.js';
import type { ResourceHost } from '../resources/host.js';
import { tickRowClock } from '../row-clock.js';
import { type Shutdown, within } from '../shutdown.js';
import { withoutLargeText } from './large-results.js';
import type { Launch, Toolbox } from './toolbox.js';

/** A tool that ignores its signal keeps its slot for this long, so that `concurrency` stays true. */
const SETTLE_GRACE_MS = 30_000;
/** The start of a child process, with its tool's `setup`, is not the call's time. */
const CHILD_START_MS = 60_000;
/** A timeout that comes this late shows that the machine slept. The call slept too, and gets as long again to finish. */
const WAKING_MS = 1000;

type Interruption = 'timeout' | 'revoked' | 'shutdown';
/** `outage` is the reason, if the tool itself failed. */
type Conclusion = AttemptEnd & { outage?: string };

export interface Surroundings {
  store: Store;
  shutdown: Shutdown;
  quarantine: Quarantine;
  outages: Outages;
  toolbox: Toolbox;
  /** For a tool that has a resource. */
  host?: ResourceHost;
  /** The agents that have the tool in this worker's config. */
  agents: string[];
  /** The most of a result that one of them shows the model. */
  shownChars: number;
  recoveryMs: number;
}

/** Makes attempts at one tool's claimed calls, and records how each ends. */
export class Attempter {
  readonly terms: ToolTerms;
  /** How many calls the tool is working on. */
  atWork = 0;
  private readonly statsFields: Record<'queueMs' | 'toolMs' | 'ok' | 'error', string>;

  constructor(
    private readonly tool: ReadyTool,
    private readonly launch: Launch,
    private readonly around: Surroundings,
  ) {
    const { name, rateLimit: limit } = tool;
    this.statsFields = {
      queueMs: `queueMs ${name}`,
      toolMs: `toolMs ${name}`,
      ok: `calls ${name} ok`,
      error: `calls ${name} error`,
    };
    this.terms = {
      idempotent: tool.idempotent,
      readOnly: tool.readOnly,
      concurrency: tool.concurrency,
      agents: Object.fromEntries(around.agents.map((agent) => [agent, true])),
      deadlineMs: tool.timeoutMs + around.recoveryMs + (tool.runIn === 'process' ? CHILD_START_MS : 0),
      limit: limit && { ...limit, key: limit.key ? `shared-${limit.key}` : toolQueue(name) },
    };
  }

  /** Gives the time to wait, if the call is to be tried again. */
  async attempt(holder: Holder, work: ClaimedCall): Promise<number | undefined> {
    const { store, shutdown, outages } = this.around;
    const noteFailure = work.batch && !this.tool.optional ? outages.begin(work.batch, this.tool.name) : undefined;
    const stopTicking = work.timed && tickRowClock(store, work.runId);
    const controller = new AbortController();
    let running: Promise<Verdict> | undefined;
    const ending = await this.observe(work, () => {
      return this.race(holder, work, (onStart) => (running = this.start(work, controller, onStart)));
    });
    stopTicking?.();
    const interrupted = typeof ending === 'string';
    if (interrupted) controller.abort(this.abortReason(ending));
    const conclusion = this.conclude(ending, work);
    const room = { shownChars: this.around.shownChars, patienceMs: this.around.recoveryMs / 3 };
    conclusion.outcome = await withoutLargeText(store, work.runId, conclusion.outcome, room);
    const { outcome, outage } = conclusion;
    if (this.tool.share && outcome && isSharable(outcome)) conclusion.sharable = definitionOf(this.tool);
    if (conclusion.failure) {
      const fields = { runId: work.runId, callId: work.call.id, tool: this.tool.name, attempt: work.tries + 1 };
      store.log.info({ ...fields, error: conclusion.failure, reason: conclusion.outage }, 'Tool call failed');
    }

    if (outage) await noteFailure?.(outage, outcome !== undefined);

    // The outcome is recorded at once, but the job ends only when the tool has.
    if (interrupted && outcome) await store.calls.endAttempt({ ...holder, job: undefined }, work.index, conclusion);
    if (interrupted && running && (holder.job || !outcome)) await within(SETTLE_GRACE_MS, running, shutdown.forced);
    await store.calls.endAttempt(holder, work.index, conclusion);
    const { again } = conclusion;
    return again && !('gate' in again) ? ('pauseMs' in again ? again.pauseMs : again.afterMs) : undefined;
  }

  /** An attempt's span and counts. */
  private observe(
    { call, runId, trace, tries, queuedMs }: ClaimedCall,
    run: () => Promise<Verdict | Interruption>,
  ): Promise<Verdict | Interruption> {
    const { stats } = this.around.store;
    const { name } = this.tool;
    const attributes = {
      'gen_ai.tool.name': name,
      'gen_ai.tool.call.id': call.id,
      'gen_ai.tool.type': 'function',
      'gen_ai.conversation.id': runId,
    };
    return inSpan('execute_tool', name, trace, attributes, async (span) => {
      const startedAt = performance.now();
      const ending = await run();
      const error = ending === 'timeout' ? ending : typeof ending === 'object' && 'error' in ending && ending.error;
      if (error) span.fail(error);
      if (typeof ending === 'object' && 'pauseMs' in ending) {
        stats.add(`postponed ${name} calls`);
        return ending;
      }
      if (tries === 0) stats.time(this.statsFields.queueMs, queuedMs);
      stats.time(this.statsFields.toolMs, performance.now() - startedAt);
      stats.add(this.statsFields[error ? 'error' : 'ok']);
      return ending;
    });
  }

  private async start(work: ClaimedCall, controller: AbortController, onStart: () => void): Promise<Verdict> {
    const { call, runId, seq, createdAt, index, secret, approved, resource, context = null } = work;
    const { store, toolbox, host } = this.around;
    const { log } = store;
    // The coordinator has asked too, but it may be running an older config.
    if (this.tool.needsApproval && !approved) {
      await toolbox.share([this.tool]);
      const screening = new Screening(this.tool, call, log);
      const obstacle = await screening.obstacle(context);
      if (obstacle || controller.signal.aborted) return obstacle ?? screening.gate;
    }
    if (call.lapsesAt !== undefined && call.lapsesAt <= Date.now()) {
      return {
        error: 'timeout',
        content: `The call to ${call.name} waited too long for its turn, and was not started.`,
      };
    }
    const slot = host?.slotOf(runId);
    if (slot?.isBroken) await slot.release('broken');
    if (host && (resource !== host.resource.name || !slot || slot.isBroken))
      return { gate: 'queue', resource: host.resource.name };
    if (log.isLevelEnabled('debug')) log.debug({ runId, callId: call.id, tool: call.name }, 'Tool call started');
    const progress = (update: unknown): void => {
      const event = `{"type":"progress","callId":${JSON.stringify(call.id)},"update":${toJsonText(update) ?? null}}`;
      store.calls.tellProgress(runId, index, event).catch(() => {});
    };
    const runStamp = `${createdAt}-${seq}`;
    const given: CallContext = createContext({
      call,
      runId,
      group: groupNameOf(tenantOf(work)),
      runStamp,
      secret,
      context: this.tool.share ? null : context,
      controller,
      log,
      progress,
    });
    if (this.tool.name === READ_RESULT && !this.tool.share) {
      given.cutResults = { shownChars: this.around.shownChars, read: (id) => store.runs.wholeOutcome(runId, id) };
    }
    if (slot) given.withResource = (run) => slot.use(given, run);
    return this.launch(call, given, onStart);
  }

  private async race(
    holder: Holder,
    { index, call }: ClaimedCall,
    start: (onStart: () => void) => Promise<Verdict>,
  ): Promise<Verdict | Interruption> {
    const { store, shutdown } = this.around;
    const { runIn } = this.tool;
    const timeoutMs = untilLapse(call, this.tool.timeoutMs);
    let isOver = false;
    let end: (ending: Verdict | Interruption) => void = () => {};
    const ended = new Promise<Verdict | Interruption>((resolve) => {
      end = (ending) => {
        isOver = true;
        resolve(ending);
      };
    });
    let timer: NodeJS.Timeout | undefined;
    const allow = (ms: number): void => {
      const dueAt = Date.now() + ms;
      clearTimeout(timer);
      timer = setTimeout(() => {
        if (Date.now() - dueAt < WAKING_MS) end('timeout');
        else timer = setTimeout(end, WAKING_MS, 'timeout');
      }, ms);
    };
    allow(runIn === 'process' ? CHILD_START_MS : timeoutMs);
    const onStart = (): void => allow(timeoutMs);
    const unlistenShutdown = shutdown.forced.listen(() => end('shutdown'));
    const unlisten = store.inbox.listen(holder.token, `${index} ${holder.id}`, (kind) => {
      if (kind === 'abort') return end('revoked');
      const claim = store.calls.claim({ id: holder.id, token: holder.token }, { index, tool: this.terms, alone: true });
      claim.then(
        (work) => work ?? end('revoked'),
        () => {},
      );
    });
    if (!isOver) start(onStart).then(end);
    this.atWork++;
    const ending = await ended;
    this.atWork--;
    clearTimeout(timer);
    unlistenShutdown();
    unlisten();
    return ending;
  }

  private abortReason(interruption: Interruption): DOMException {
    if (interruption === 'timeout')
      return new DOMException(`Timed out after ${this.tool.timeoutMs} ms.`, 'TimeoutError');
    return new DOMException(
      interruption === 'shutdown' ? 'The worker is stopping.' : 'The call was closed.',
      'AbortError',
    );
  }

  private conclude(ending: Verdict | Interruption, { idempotent, tries, call }: ClaimedCall): Conclusion {
    const { name, timeoutMs, attempts } = this.tool;
    // A revoked token no longer counts, so this is ignored, unless a failover has undone the revocation.
    if (ending === 'revoked' || ending === 'shutdown') {
      const failure = ending === 'shutdown' ? 'interrupted' : undefined;
      return idempotent ? { again: {} } : { outcome: { error: 'interrupted' }, failure };
    }
    if (ending !== 'timeout' && 'gate' in ending && ending.gate !== 'queue') {
      const { parsedInput, ...again } = ending;
      return { again, call: again.gate === 'approval' ? { ...call, parsedInput } : undefined };
    }
    if (ending !== 'timeout' && !('content' in ending)) return { again: ending };

    const advice = idempotent ? 'Try it again later, or go on without it.' : MAY_HAVE_HAPPENED;
    const outcome: Outcome =
      ending === 'timeout'
        ? {
            error: 'timeout',
            content: `The tool ${name} timed out${call.lapsesAt ? '' : ` after ${timeoutMs} ms`}. ${advice}`,
          }
        : ending;
    const { error: failure } = outcome;
    if (failure !== 'threw' && failure !== 'timeout') return { outcome, failure };
    const outage = String(outcome.content).slice(0, 200);
    if (!idempotent || tries + 1 >= attempts) return { outcome, failure, outage };
    return { again: { afterMs: backoffMs(tries + 1, 500, 30_000, Math.random()) }, failure, outage };
  }
}
