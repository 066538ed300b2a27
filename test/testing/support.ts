import Anthropic from '@anthropic-ai/sdk';
import { onTestFinished, vi } from 'vitest';
import { startScriptedModel } from '../../src/testing/index.js';

export const weatherTool = { name: 'weather', input_schema: { type: 'object', properties: {} } };
export const user = (content) => ({ role: 'user', content });
export const assistant = (content) => ({ role: 'assistant', content });
export const text = (value) => ({ type: 'text', text: value });
export const result = (id, fields = {}) => ({ type: 'tool_result', tool_use_id: id, content: 'Sunny', ...fields });

export function params(fields = {}) {
  return { model: 'claude-sonnet-5-5', max_tokens: 1000, messages: [user('Hello')], ...fields };
}

/** A scripted model that closes with the test, and ways to ask it through the real SDK. */
export async function start(script, options = {}) {
  const model = await startScriptedModel({ script, ...options });
  onTestFinished(() => model.close());
  const client = new Anthropic({ ...model.clientOptions, maxRetries: 0, logLevel: 'off' });
  return {
    model,
    client,
    create: (fields, requestOptions) => client.messages.create(params(fields), requestOptions),
    stream: (fields) => client.beta.messages.stream(params(fields)).finalMessage(),
    events: (fields) => client.messages.create(params({ ...fields, stream: true })),
  };
}

export async function collect(iterable, into = []) {
  for await (const item of await iterable) into.push(item);
  return into;
}

/** Stops the date, which the model shares with the test, and returns a function that moves it on. */
export function stopClock() {
  vi.useFakeTimers({ toFake: ['Date'], now: new Date('2030-01-01T00:00:00Z') });
  onTestFinished(() => vi.useRealTimers());
  return (ms) => vi.setSystemTime(Date.now() + ms);
}

export const tokensOfText = (tokens, letter = 'a') => letter.repeat(tokens * 4);
export const cached = (value, ttl) => ({ ...text(value), cache_control: { type: 'ephemeral', ttl } });
