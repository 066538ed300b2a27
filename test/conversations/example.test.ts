import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';
import { expect, onTestFinished, test } from 'vitest';
import { until } from '../support/fleet.js';
import { createProject } from '../support/project.js';
import { collect, draftOf, storedOf } from './support.js';

async function startExample() {
  const { dir } = createProject({ redis: null });
  const start = fileURLToPath(new URL('../../examples/chat/start.mjs', import.meta.url));
  const child = spawn(process.execPath, [start], { cwd: dir, env: { PATH: process.env.PATH, HOME: dir, PORT: '0' } });
  const exited = once(child, 'exit');
  onTestFinished(async () => void (child.kill() && (await exited)));
  let output = '';
  child.stderr.resume();
  child.stdout.on('data', (text) => {
    output += text;
  });
  await until(() => expect(output).toContain('Open http'));
  return { url: /Open (\S+)/.exec(output)[1], worker: Number(/worker is process (\d+)/.exec(output)[1]) };
}

async function* eventsAt(url, headers = {}) {
  let rest = '';
  for await (const text of (await fetch(url, { headers })).body.pipeThrough(new TextDecoderStream())) {
    const frames = (rest + text).split('\n\n');
    rest = frames.pop();
    for (const frame of frames)
      yield { ...JSON.parse(/^data: (.*)/m.exec(frame)[1]), id: /^id: (.*)/m.exec(frame)?.[1] };
  }
}

test('the chat example carries on when its coordinator is killed in mid-reply', async () => {
  const { url, worker } = await startExample();
  const chat = `${url}/chats/one`;
  const say = (method, body) =>
    fetch(chat, { method, headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) });
  expect(await (await fetch(url)).text()).toContain('EventSource');
  expect((await say('PUT', { text: '' })).status).toBe(400);
  await say('PUT', { text: 'Where is my order?' });

  const events = [];
  for await (const event of eventsAt(chat)) {
    if (event.type === 'text' && !events.some(({ type }) => type === 'text')) process.kill(worker, 'SIGKILL');
    events.push(event);
  }
  const stored = storedOf(events);
  const { result, id } = stored.at(-1);
  expect(stored.map(({ type }) => type)).toEqual(['message', 'reply', 'call', 'outcome', 'reply', 'end']);
  expect(result).toMatchObject({ status: 'succeeded', turns: 2, text: expect.stringMatching(/^Your Teapot/) });
  // One opens the connection, and one follows the kill.
  expect(events.filter(({ type }) => type === 'reset')).toHaveLength(2);
  expect(draftOf(events.slice(0, events.indexOf(stored.at(-2))))).toBe(result.text);

  await say('POST', { text: 'And now?' });
  const next = storedOf(await collect(eventsAt(chat, { 'last-event-id': id })));
  expect([next[0].content, next.length, next.at(-1).result.status]).toEqual(['And now?', 6, 'succeeded']);
  expect((await fetch(chat, { method: 'DELETE' })).status).toBe(204);
  expect((await fetch(chat)).status).toBe(404);
});
