import type { VNode } from 'preact';
import { json } from '../format.js';
import { Text } from '../ui/text.js';

type AnyBlock = { type: string; text?: unknown; thinking?: unknown };

/** Base64 says nothing to a reader. */
const withoutBytes = (block: AnyBlock): unknown =>
  JSON.parse(JSON.stringify(block), (_, value) => (value?.type === 'base64' ? { ...value, data: '…' } : value));

function Block({ block, code }: { block: AnyBlock; code?: boolean }): VNode {
  if (block.type === 'text') return <Text text={String(block.text)} code={code} />;
  const isThinking = block.type === 'thinking';
  return (
    <details>
      <summary>{block.type.replaceAll('_', ' ')}</summary>
      <Text text={isThinking ? String(block.thinking) : json(withoutBytes(block))} code={!isThinking} />
    </details>
  );
}

/** Every kind of block is shown as text: nothing in one is rendered or fetched. */
export function Content({ content, code }: { content: string | readonly AnyBlock[]; code?: boolean }): VNode {
  if (typeof content === 'string') return <Text text={content} code={code} />;
  return (
    <>
      {content.map((block, index) => (
        <Block key={index} block={block} code={code} />
      ))}
    </>
  );
}
