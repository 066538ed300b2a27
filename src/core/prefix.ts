import type { RunAgent } from './agent.js';
import { type Block, isRecord } from './input.js';
import { digest } from './json.js';
import { shownOf } from './left-out.js';
import { onceFor } from './once.js';
import { holdsCitable, withAgreedCitations } from './pieces.js';
import { isThinking, saysNothing } from './replay.js';
import type { Run } from './run.js';
import type { Entry, ReplyEntry, ResultsEntry } from './transcript.js';

const PREFIX_CHARS = 8;
const CODE_TOOLS = /^(code_execution|web_search|web_fetch)$/;

/** One of the context edits that a request's fields ask for. */
export const isCompaction = (edit: unknown): boolean => isRecord(edit) && String(edit.type).startsWith('compact_');

export function compacts({ params: { context_management: management } }: Pick<RunAgent, 'params'>): boolean {
  return isRecord(management) && Array.isArray(management.edits) && management.edits.some(isCompaction);
}

/** A digest of what a reply is bound to: the model, the system prompt, the tools and whether history is compacted. */
export const prefixOf = onceFor((agent: RunAgent): string => {
  const bound = [agent.model, agent.system, agent.runSystem, agent.tools, compacts(agent)];
  return digest(JSON.stringify(bound)).slice(0, PREFIX_CHARS);
});

/** The prefix of the run's next request. It must change whenever that request would alter what an earlier one sent. */
export function currentPrefix(run: Run): string {
  const { edits } = shownOf(run);
  return edits === 0 ? prefixOf(run.agent) : `${prefixOf(run.agent)}-${edits}`;
}

/** The index of the last reply that was made under another prefix, or -1. */
export function lastOutdatedReply(run: Run): number {
  const prefix = currentPrefix(run);
  const unmarked = run.firstPrefix ?? prefixOf(run.agent);
  return run.entries.findLastIndex(
    (entry) => entry.kind === 'reply' && !entry.discarded && (entry.prefix ?? unmarked) !== prefix,
  );
}

/** The API runs code for its web tools too. */
export const runsCode = ({ tools }: RunAgent): boolean =>
  tools.some(({ type, name = '' }) => type && CODE_TOOLS.test(name));

function isRemovedServerCall(agent: RunAgent, block: Block): boolean {
  if (block.type === 'mcp_tool_use') return !agent.tools.some((tool) => tool.mcp_server_name === block.server_name);
  if (block.type !== 'server_tool_use') return false;
  return block.name.endsWith('code_execution')
    ? !runsCode(agent)
    : !agent.tools.some(({ name }) => name === block.name);
}

/** What is left of a block once nothing that the API ran itself is sent, and so nothing can cite it or be called by it. */
function withoutServerWork(block: Block): Block | [] {
  if (block.type === 'text') return { type: 'text', text: block.text };
  if (block.type === 'tool_use') return { ...block, caller: undefined };
  return block.type === 'compaction' ? block : [];
}

const isKnown = ({ tools }: RunAgent, block: { type: string; tool_name?: string }): boolean =>
  block.type !== 'tool_reference' || tools.some(({ name }) => name === block.tool_name);

function withKnownReferences(agent: RunAgent, block: Block): Block {
  if (block.type === 'tool_search_tool_result' && 'tool_references' in block.content) {
    const found = block.content.tool_references.filter((reference) => isKnown(agent, reference));
    return { ...block, content: { ...block.content, tool_references: found } };
  }
  if (block.type !== 'tool_result' || !Array.isArray(block.content)) return block;
  const content = block.content.filter((inner) => isKnown(agent, inner));
  if (content.length === block.content.length) return block;
  return { ...block, content: content.length > 0 ? content : 'The tools that were found here have been removed.' };
}

/** The API gives no citations in structured output, and refuses a request that asks for both. */
const hasFormat = ({ params: { output_config: config } }: RunAgent): boolean => isRecord(config) && !!config.format;

function carryOver(agent: RunAgent, entry: ReplyEntry, hasServerWork: boolean): ReplyEntry {
  const content = entry.content
    .filter((block) => !isThinking(block) && (block.type !== 'compaction' || compacts(agent)))
    .flatMap((block) => (hasServerWork ? withKnownReferences(agent, block) : withoutServerWork(block)));
  return content.every(saysNothing) ? { ...entry, discarded: true } : { ...entry, content };
}

/**
 * The run's entries as the API takes them now. A thinking block is signed for its prefix and for the block before it,
 * so all thinking goes up to the last reply of another prefix, even if an earlier prefix has since come back. So does
 * whatever needs a tool that is gone. The outcome is the same for every request until the prefix changes again, which
 * keeps the prompt cache and later signatures good.
 */
export function historyOf(run: Run): Entry[] {
  const { agent } = run;
  const shown = shownOf(run).entries;
  const entries = holdsCitable(run.entries) ? withAgreedCitations(shown, !hasFormat(agent)) : shown;
  const last = lastOutdatedReply(run);
  if (last < 0) return entries;
  const hasServerWork = !entries
    .slice(0, last + 1)
    .some((entry) => entry.kind === 'reply' && entry.content.some((block) => isRemovedServerCall(agent, block)));
  return entries.map((entry, index) => {
    if (entry.kind === 'reply' && index <= last) return carryOver(agent, entry, hasServerWork);
    if (entry.kind !== 'results' || index > last + 1) return entry;
    return { ...entry, content: entry.content.map((block) => withKnownReferences(agent, block)) } as ResultsEntry;
  });
}
