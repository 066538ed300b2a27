import { toolUse } from 'turnmill/testing';

const ADVICE =
  'This reply is scripted, and slow on purpose. Reload the page while it is being written, and the text so far comes back. ' +
  'Or kill the worker, and another takes the conversation on from its last stored turn, without calling the tool again.';

/** The scripted model looks up the orders, whatever it is asked. */
export function script({ results: [result] }) {
  if (!result) return toolUse('list_orders', {});
  const orders = JSON.parse(result.text).map(({ item, arrives }) => `Your ${item} arrives on ${arrives}.`);
  // A block for every three words, so that it streams word by word.
  return [...orders, ADVICE].join(' ').match(/(\S+\s*){1,3}/g);
}
