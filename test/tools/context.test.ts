import { format } from 'node:util';
import pino from 'pino';
import { expect, test } from 'vitest';
import { completionToken } from '../../src/core/completion.js';
import { createContext } from '../../src/tools/context.js';

const SECRET = 'what-signs-the-tokens';

const newContext = () =>
  createContext({
    call: { id: 'toolu_1', name: 'look', input: {} },
    runId: 'run',
    runStamp: '1-1',
    secret: SECRET,
    context: null,
    controller: new AbortController(),
    log: pino({ level: 'silent' }),
    progress() {},
  });

test("a tool that prints its context does not show the run's secret", () => {
  expect(format('%o %O %j', newContext(), newContext(), newContext())).not.toContain(SECRET);
});

test('a context can be copied, extended and wrapped', () => {
  const watched = (object) =>
    new Proxy(object, {
      get(target, name, receiver) {
        const value = Reflect.get(target, name, receiver);
        return Object(value) === value ? watched(value) : value;
      },
    });
  for (const { token } of [{ ...newContext() }, Object.create(newContext()), watched(newContext())]) {
    expect(token).toBe(completionToken(SECRET, 'run', 'toolu_1'));
  }
});
