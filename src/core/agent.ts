import type { BetaRunnableTool } from '@anthropic-ai/sdk/lib/tools/BetaRunnableTool';
import type { BetaRunnableToolset } from '@anthropic-ai/sdk/lib/tools/BetaRunnableToolset';
import type {
  BetaTextBlockParam,
  BetaToolChoice,
  BetaToolUnion,
  MessageCreateParamsBase,
} from '@anthropic-ai/sdk/resources/beta/messages/messages';
import type { Model } from '@anthropic-ai/sdk/resources/messages/messages';
import type { Logger } from 'pino';
import type { Grader } from './grading/graders.js';
import type { AsJson, Json } from './json.js';
import { onceFor } from './once.js';
import type { RunResult } from './result.js';
import type { AnyTool, ApiTool, Deferred, ZodSchema } from './tool.js';

type OwnedParams = 'model' | 'messages' | 'system' | 'tools' | 'tool_choice' | 'max_tokens' | 'stream';
type AgentParams = Omit<MessageCreateParamsBase, OwnedParams | 'thread' | 'fallbacks'> & Record<string, unknown>;

/** An agent among the tools is a sub-agent: a call starts a run of its own, whose answer is the result. */
export type AgentTool = AnyTool | BetaRunnableTool | BetaRunnableToolset | BetaToolUnion | Agent;

export interface FinishContext<Context = Json> {
  context: Context;
  /** The same for every try at one ending. */
  idempotencyKey: string;
  signal: AbortSignal;
  log: Logger;
}

export interface Agent<
  Name extends string = string,
  Tools extends readonly AgentTool[] = readonly AgentTool[],
  Output = unknown,
  Context = unknown,
> {
  name: Name;
  /** When to hand it a task. Needed when it is another agent's tool. */
  description?: string;
  model: Model;
  system?: string | BetaTextBlockParam[];
  tools?: Tools;
  /** Replies in a run. Default 25. */
  maxTurns?: number;
  /** For one reply. Default 16,000. */
  maxTokens?: number;
  /** For a run, from its admission, less any pause. */
  timeoutMs?: number;
  maxCostUsd?: number;
  /** A forced choice holds until a call succeeds, then relaxes to auto. */
  toolChoice?: BetaToolChoice;
  /** `false` runs a turn's calls one after another, in order. */
  parallelTools?: boolean;
  /** The run's `output` is JSON that passed this schema. */
  output?: ZodSchema<Output>;
  /** A run is refused unless its `context` passes this schema. Tools get the context as it was given. */
  context?: ZodSchema & { _zod: { input: Context } };
  /** For long runs: the API clears old tool results, or summarises the history. What is stored stays whole. */
  contextManagement?: 'clear' | 'compact';
  /** Runs on a coordinator when a run ends, at least once. A throw is tried again. */
  onFinish?(result: RunResult<Output>, context: FinishContext<unknown extends Context ? Json : Context>): unknown;
  /** How a batch's rows are scored, by name. They are no part of the agent's version. */
  graders?: Record<string, Grader<Output>>;
  stream?: boolean;
  /** How long the API caches prompts. Default five minutes, or an hour in an economy batch. */
  cache?: '5m' | '1h' | false;
  /** Characters of one result that the model sees. Default 50,000. */
  maxResultChars?: number;
  /** Characters of all the results of one turn that the model sees. Default 200,000. */
  maxTurnResultChars?: number;
  retentionDays?: number;
  /** Any other Messages API field, betas included. */
  params?: AgentParams;
}

type EndingOutput<T> = T extends { endsRun: true; run(...args: never[]): infer Output }
  ? AsJson<Exclude<Awaited<Output>, Deferred>>
  : never;

/** The type of `output` in the results of an agent's runs. */
export type OutputOf<A> =
  A extends Agent<string, infer Tools, infer Output>
    ? unknown extends Output
      ? [EndingOutput<Tools[number]>] extends [never]
        ? Json
        : EndingOutput<Tools[number]>
      : AsJson<Output>
    : Json;

/** The type of the `context` of an agent's runs. */
export type ContextOf<A> = A extends { context?: { _zod: { input: infer Context } } }
  ? unknown extends Context
    ? Json
    : Context
  : Json;

/** All that a run needs to know of its agent. It is stored at an exchange's first turn, so a deploy cannot change it. */
export interface AgentSnapshot {
  model: string;
  system: BetaTextBlockParam[];
  tools: ApiTool[];
  /** The tools that the fleet runs, as opposed to the API. */
  callable: { name: string; idempotent: boolean; endsRun: boolean; readOnly?: true; optional?: true; isAgent?: true }[];
  /** A digest of its sub-agents' definitions, at any depth. */
  subAgents?: string;
  /** The JSON Schema that the answer must pass. */
  output?: Record<string, unknown>;
  toolChoice: BetaToolChoice;
  parallelTools: boolean;
  maxTurns: number;
  maxTokens: number;
  maxResultChars: number;
  maxTurnResultChars: number;
  timeoutMs?: number;
  maxCostUsd?: number;
  stream: boolean;
  cache?: '5m' | '1h' | false;
  params: Record<string, unknown>;
}

/** What one run changes about its agent. */
export interface RunSettings {
  /** Added after the agent's own, so that the shared prefix stays cached. */
  system?: BetaTextBlockParam[];
  maxCostUsd?: number;
  /** A sub-agent's share of its parent's budget. */
  allowanceUsd?: number;
  /** For a sub-agent: the signatures that would make good a failed call of a run above it. */
  owed?: string[];
  model?: string;
  maxTokens?: number;
  params?: Record<string, unknown>;
}

/** How users know a definition, by its hash. */
export const versionOf = (hash: string): string => hash.slice(0, 12);

export function toSystemBlocks(system: Agent['system']): BetaTextBlockParam[] {
  if (typeof system !== 'string') return system ?? [];
  return system.trim() === '' ? [] : [{ type: 'text', text: system }];
}

export type RunAgent = AgentSnapshot &
  Pick<RunSettings, 'owed'> & {
    runSystem: BetaTextBlockParam[];
    /** The run sets its own model or other fields, so the API may refuse it and take the agent's other runs. */
    hasOwnFields?: boolean;
  };

/** The runs that change nothing share one, and so all that is worked out from it. */
const unchanged = onceFor((snapshot: AgentSnapshot): RunAgent => ({ ...snapshot, runSystem: [] }));

export function withSettings(snapshot: AgentSnapshot, settings: RunSettings): Readonly<RunAgent> {
  if (Object.keys(settings).length === 0) return unchanged(snapshot);
  const { system = [], params, allowanceUsd, ...overrides } = settings;
  const agent: RunAgent = { ...snapshot, ...overrides, runSystem: system, params: { ...snapshot.params, ...params } };
  if (params || overrides.model || overrides.maxTokens) agent.hasOwnFields = true;
  if (allowanceUsd !== undefined) agent.maxCostUsd = Math.min(allowanceUsd, agent.maxCostUsd ?? allowanceUsd);
  return agent;
}
