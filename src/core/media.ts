import { imageMeta } from 'image-meta';
import { LIMITS } from './limits.js';
import type { ResultBlock, ResultContent } from './outcome.js';
import type { Run } from './run.js';
import { messagesOf } from './transcript.js';

const maxImagesOf = (model: string): number => (/claude-(3-|[a-z]+-4-([0-5](?!\d)|\d{8}))/.test(model) ? 100 : 600);

/** The API takes images above this size only in a request that holds few. */
const FEW = { images: 20, pixels: 2000 };

function isLargeImage(block: ResultBlock): boolean {
  try {
    if (block.type !== 'image' || block.source.type !== 'base64') return false;
    const { width = 0, height = 0 } = imageMeta(Buffer.from(block.source.data, 'base64'));
    return Math.max(width, height) > FEW.pixels;
  } catch {
    return false;
  }
}

function mediaIn(content: unknown): ResultBlock[] {
  if (!Array.isArray(content)) return [];
  return content.flatMap((block) => {
    if (block.type === 'tool_result') return mediaIn(block.content);
    return ['image', 'document', 'search_result', 'tool_reference'].includes(block.type) ? block : [];
  });
}

/** Puts a note in place of each block that the API would refuse in this run, whose every request carries them all. */
export function fitMedia({ agent, entries }: Run, contents: ResultContent[]): ResultContent[] {
  if (contents.every((content) => mediaIn(content).length === 0)) return contents;
  let bytesLeft: number = LIMITS.mediaBytesPerRun;
  let images = 0;
  let maxImages = maxImagesOf(agent.model);
  const admit = (block: ResultBlock): ResultBlock => {
    if (block.type === 'text') return block;
    if (block.type === 'tool_reference' && !agent.tools.some(({ name }) => name === block.tool_name)) {
      return { type: 'text', text: `[There is no tool "${block.tool_name}".]` };
    }
    const bytes = JSON.stringify(block).length;
    const count = images + (block.type === 'image' ? 1 : 0);
    const maxCount = isLargeImage(block) ? FEW.images : maxImages;
    if (bytes > bytesLeft || count > maxCount) {
      return { type: 'text', text: `[This ${block.type} is left out: the conversation has no room for more of them.]` };
    }
    bytesLeft -= bytes;
    images = count;
    maxImages = maxCount;
    return block;
  };
  for (const message of messagesOf(entries)) for (const block of mediaIn(message.content)) admit(block);
  return contents.map((content) => {
    if (typeof content === 'string') return content;
    const fitted = content.map(admit);
    return fitted.every((block, index) => block === content[index]) ? content : fitted;
  });
}
