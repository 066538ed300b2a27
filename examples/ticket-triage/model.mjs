// Stands in for Claude, as a process of its own. It prints its address, for ANTHROPIC_BASE_URL.
import { startScriptedModel, toolUse } from 'turnmill/testing';

function script({ prompt, results: [result], body }) {
  const [orderId] = prompt.match(/O-\d+/);
  const category = /damaged/.test(prompt) ? 'damage' : /Warranty/.test(prompt) ? 'question' : 'delivery';
  const thanks = JSON.stringify(body.system).includes('Thank the customer') ? 'Thank you for writing. ' : '';
  const answer = (refund, needsPerson, reply) =>
    JSON.stringify({ category, refund, needsPerson, reply: thanks + reply });

  if (!result) return toolUse('look_up_order', { orderId });
  if (result.name === 'look_up_order') {
    if (result.isError) return answer('none', true, 'We cannot find that order.');
    const { usd, state } = JSON.parse(result.text);
    if (state === 'lost' || state === 'damaged') return toolUse('refund', { orderId, usd });
    return answer('none', false, `Your order was ${state}.`);
  }
  if (!result.isError) return answer('paid', false, result.text);
  if (/denied/.test(result.text)) return answer('denied', true, 'We cannot refund this order.');
  return answer('unknown', true, 'We are checking your refund.');
}

const model = await startScriptedModel({ script, record: false, latencyMs: 200 });
console.log(model.url);
