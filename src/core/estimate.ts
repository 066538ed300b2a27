import type { RunAgent } from './agent.js';
import { type Block, isRecord } from './input.js';
import { shownOf } from './left-out.js';
import { costOf } from './money.js';
import { onceFor } from './once.js';
import { lastOutdatedReply } from './prefix.js';
import { breakpointsIn, cacheTtlOf, maxTokensOf } from './request.js';
import type { Run } from './run.js';
import { messagesOf } from './transcript.js';

const MAX_IMAGE_TOKENS = 5000;
const MAX_CONTEXT_TOKENS = 1_000_000;
/** Covers the instructions that the API adds for tool use, and each message's framing. */
const FRAMING_TOKENS = 1000;

/** What the next request holds that the last one did not. */
export interface Addition {
  textBytes: number;
  images: number;
  /** PDFs and files, whose size in tokens only the API can tell. */
  documents: number;
}

function measure(content: string | Block[], addition: Addition): void {
  if (typeof content === 'string') {
    addition.textBytes += Buffer.byteLength(content);
    return;
  }
  for (const block of content) {
    if (block.type === 'image') addition.images++;
    else if (block.type === 'document' && isRecord(block.source) && block.source.type !== 'text') addition.documents++;
    else if (block.type === 'tool_result') {
      addition.textBytes += block.tool_use_id.length;
      measure((block.content ?? '') as string | Block[], addition);
    } else measure(block.type === 'text' ? block.text : JSON.stringify(block), addition);
  }
}

const bytesOfPrefix = onceFor(({ system, runSystem, tools }: RunAgent): number =>
  Buffer.byteLength(JSON.stringify([system, runSystem, tools])),
);

export function additionOf(run: Run): Addition {
  const { agent, progress } = run;
  const { entries } = shownOf(run);
  const addition = { textBytes: 0, images: 0, documents: 0 };
  const hasNewPrefix = !progress.context || lastOutdatedReply(run) >= progress.context.entries - 1;
  if (hasNewPrefix) addition.textBytes += bytesOfPrefix(agent);
  for (const { content } of messagesOf(entries.slice(progress.context?.entries))) measure(content, addition);
  return addition;
}

export function likelyTokens({ textBytes, images, documents }: Addition): number {
  return Math.ceil(textBytes / 4) + (images + documents) * 1600;
}

/**
 * The most that the next call can cost, server tools aside: nothing read from the cache, a token for every new byte,
 * and a reply of the full length. Null when the price is not known.
 */
export function worstCaseUsd(run: Run, outputTokens: number = maxTokensOf(run)): number | null {
  if (!run.price) return null;
  const { textBytes, images, documents } = additionOf(run);
  const added = documents > 0 ? MAX_CONTEXT_TOKENS : textBytes + images * MAX_IMAGE_TOKENS;
  const known = run.countedTokens ?? (run.progress.context?.tokens ?? 0) + added;
  const prompt = Math.min(MAX_CONTEXT_TOKENS, known + FRAMING_TOKENS);
  const lifetimes = [cacheTtlOf(run), ...breakpointsIn(run).map((mark) => mark.ttl ?? '5m')];
  const ttl = lifetimes.includes('1h') ? '1h' : lifetimes.includes('5m');
  const billed = {
    inputTokens: ttl ? 0 : prompt,
    cacheReadTokens: 0,
    cacheWriteTokens: ttl ? prompt : 0,
    hourWriteTokens: ttl === '1h' ? prompt : 0,
    outputTokens,
  };
  const { speed, inference_geo } = run.agent.params;
  return costOf(billed, run.price, run.economy, { speed, inference_geo });
}
