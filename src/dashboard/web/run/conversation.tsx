import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Block } from '../../../core/input.js';
import { isFinal, promptTokens } from '../../../core/result.js';
import type { InputEntry, ReplyEntry } from '../../../core/transcript.js';
import type { RunTail } from '../../contract.js';
import { compact, duration, usd } from '../format.js';
import { Text } from '../ui/text.js';
import { Fork } from './actions.js';
import { CallView } from './call.js';
import { Content } from './content.js';
import { isTurn, type Step, type Turn } from './steps.js';
import { type Streamed, useStream } from './stream.js';

function Input({ messages }: InputEntry): VNode {
  return (
    <>
      {messages.map(({ role, content }, index) => (
        <article key={index} class={`step ${role}`}>
          <header>
            <h3>{role === 'assistant' ? 'Model' : role}</h3>
          </header>
          <Content content={content} />
        </article>
      ))}
    </>
  );
}

/** Calls are shown apart. Citations split a sentence into blocks, so neighbouring texts are joined. */
function blocksToShow({ content, discarded }: ReplyEntry): Block[] {
  const blocks: Block[] = [];
  for (const block of content) {
    const last = blocks.at(-1);
    if (block.type === 'text' && last?.type === 'text')
      blocks[blocks.length - 1] = { type: 'text', text: last.text + block.text };
    else if (block.type !== 'tool_use' || discarded) blocks.push(block);
  }
  return blocks;
}

function TurnView({ runId, turn, progress }: { runId: string; turn: Turn; progress: Streamed['progress'] }): VNode {
  const { number, reply, calls } = turn;
  const { discarded, usage } = reply;
  return (
    <article class="step" id={`turn-${number}`} tabIndex={-1}>
      <header>
        <h3>Turn {number}</h3>
        <span>{duration(reply.endedAt - reply.startedAt)}</span>
        <span>
          {compact(promptTokens(usage))} in, {compact(usage.outputTokens)} out
        </span>
        <span>{usd(reply.costUsd)}</span>
        {discarded && <span class="warn">Discarded ({reply.stopReason}): paid for, but not sent back</span>}
        {(turn.isSettled || calls.length === 0) && (
          <span class="aside">
            <Fork runId={runId} turn={number} needsMessage={calls.length === 0 && !discarded} />
          </span>
        )}
      </header>
      <Content content={blocksToShow(reply)} />
      {calls.map((call) => (
        <CallView key={call.callId} runId={runId} call={call} progress={progress[call.callId]} />
      ))}
    </article>
  );
}

function StepView({ runId, step, streamed }: { runId: string; step: Step; streamed: Streamed }): VNode {
  const isOpen = isTurn(step) && !step.isSettled;
  return useMemo(
    () => (isTurn(step) ? <TurnView runId={runId} turn={step} progress={streamed.progress} /> : <Input {...step} />),
    [step, isOpen && streamed],
  );
}

export function Conversation({ run, steps }: { run: RunTail; steps: Step[] }): VNode {
  const streamed = useStream(run);
  const writing = steps.filter(isTurn).length + 1;
  const text = !isFinal(run.status) && streamed.texts[writing];
  return (
    <div class="conversation">
      {steps.map((step, index) => (
        <StepView key={index} runId={run.runId} step={step} streamed={streamed} />
      ))}
      {text && (
        <article class="step writing">
          <header>
            <h3>Turn {writing}</h3>
            <span class="busy">Writing…</span>
          </header>
          <Text text={text} />
        </article>
      )}
    </div>
  );
}
