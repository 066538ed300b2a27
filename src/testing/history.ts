import { refuse } from './errors.js';
import { traitsOf } from './models.js';
import { canonical, digestOf, type Prompt } from './prompt.js';
import { type Block, blocksOf, isBlankText, isCall, isThinking, type Message, type RequestBody } from './wire.js';

/**
 * Remembers what the server has said, to refuse it when it comes back changed. A turn is recognised by its call ids
 * and thinking signatures; one with neither cannot be told from an example that the client wrote.
 */
export class History {
  readonly #marks = new Set<string>();
  readonly #contents = new Set<string>();
  readonly #signedPrefixes = new Map<string, string>();
  readonly #pausedContents = new Set<string>();

  /** Signs the message's unsigned thinking blocks in place, and remembers the turn that it makes. */
  issue(prompt: Prompt, message: Message): void {
    const last = prompt.turns.at(-1);
    const continued = last?.role === 'assistant' ? last : { blocks: [], before: prompt.digest };
    for (const [index, block] of message.content.entries()) {
      if (block.type !== 'thinking' || block.signature !== undefined) continue;
      block.signature = digestOf(continued.before + message.id + index);
      this.#signedPrefixes.set(block.signature, continued.before);
    }
    const blocks = [...continued.blocks, ...message.content];
    const marks = marksOf(blocks);
    for (const mark of marks) this.#marks.add(mark);
    if (marks.length > 0) this.#contents.add(contentDigest(blocks));
    if (message.stop_reason === 'pause_turn' || message.stop_reason === 'compaction') {
      this.#pausedContents.add(contentDigest(blocks));
    }
  }

  check(body: RequestBody, prompt: Prompt): void {
    const prefixMayChange =
      body.thinking?.block_binding?.prefix_mismatch_behavior === 'drop_block' ||
      prompt.turns.some((turn) => has(turn.blocks, 'compaction'));
    for (const [index, { role, blocks, before }] of prompt.turns.entries()) {
      if (role !== 'assistant') continue;
      if (this.#wasEdited(blocks)) {
        refuse(`messages.${index}: this assistant message was modified. Send it back exactly as it was returned.`);
      }
      const misplaced = blocks.findIndex(
        ({ signature = '' }) => (this.#signedPrefixes.get(signature) ?? before) !== before,
      );
      if (misplaced >= 0 && !prefixMayChange) {
        refuse(
          `messages.${index}.content.${misplaced}: Invalid \`signature\` in \`thinking\` block. The block belongs to another conversation: \`system\`, \`tools\` or an earlier message has changed.`,
        );
      }
    }
    checkEndings(body);
    const last = prompt.turns.at(-1);
    if (last?.role === 'assistant' && !traitsOf(body.model).takesPrefill && !this.#isPaused(last.blocks)) {
      refuse('This model does not support assistant message prefill. The conversation must end with a user message.');
    }
  }

  #wasEdited(blocks: Block[]): boolean {
    // The API itself asks for blocks before a `fallback` to be dropped.
    if (has(blocks, 'fallback') || !marksOf(blocks).some((mark) => this.#marks.has(mark))) return false;
    return !this.#contents.has(contentDigest(blocks));
  }

  /** A pause that this server did not make, such as a recorded one, is known by its blocks. */
  #isPaused(blocks: Block[]): boolean {
    return blocks.some(isCall) || has(blocks, 'compaction') || this.#pausedContents.has(contentDigest(blocks));
  }
}

function checkEndings({ messages }: RequestBody): void {
  for (const [index, { role, content }] of messages.entries()) {
    const last = role === 'assistant' ? blocksOf(content).at(-1) : undefined;
    if (last?.type === 'thinking')
      refuse(`messages.${index}: The final block in an assistant message cannot be \`thinking\`.`);
    if (index === messages.length - 1 && /\s$/.test(last?.text ?? ''))
      refuse('messages: final assistant content cannot end with trailing whitespace');
  }
}

function has(blocks: Block[], type: string): boolean {
  return blocks.some((block) => block.type === type);
}

function marksOf(blocks: Block[]): string[] {
  return blocks.flatMap((block) => (isCall(block) ? block.id : block.signature) || []);
}

/** A result with which a client closes a call that the API had yet to run. */
function isClosing({ type, is_error, content }: Block): boolean {
  return type.endsWith('_tool_result') && (is_error || (content as Block | undefined)?.error_code === 'unavailable');
}

/** Leaves out what the API can return and yet refuses, which a client has to mend. Blank text keeps thinking apart. */
function contentDigest(all: Block[]): string {
  const open = all.filter((block) => !isClosing(block));
  const blocks = open.slice(0, open.findLastIndex((block) => !isBlankText(block) && !isThinking(block)) + 1);
  const [first, last] = [blocks.findIndex(isThinking), blocks.findLastIndex(isThinking)];
  const parts = blocks.flatMap((block, index) => {
    if (isBlankText(block)) return first < index && index < last ? '' : [];
    const isFinalText = block.type === 'text' && index === blocks.length - 1;
    const text = (isFinalText ? block.text?.trimEnd() : block.text)?.toWellFormed();
    return canonical(text === undefined ? block : { ...block, text });
  });
  return digestOf(parts.join());
}
