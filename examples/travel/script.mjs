import { toolUse } from 'turnmill/testing';

const weather = (city) => toolUse('get_weather', { city });
const describe = (result) => {
  const { celsius, sky } = JSON.parse(result.text);
  return `${celsius} °C and ${sky}`;
};

/** What the scripted model says in each turn, by a word of the prompt. The tools' results are real. */
const conversations = {
  Tokyo: [
    () => [
      'I will look up both.',
      weather('Tokyo'),
      toolUse('convert_currency', { amount: 100, from: 'USD', to: 'JPY' }),
    ],
    ([tokyo, yen]) => `Tokyo is ${describe(tokyo)}. ${yen.isError ? 'The currency service did not answer.' : yen.text}`,
  ],
  Lima: [
    () => [weather('Lima'), weather('Paris')],
    (results) => toolUse('calculator', { expression: results.map(({ text }) => JSON.parse(text).celsius).join(' - ') }),
    ([difference]) => `Lima is ${difference.text} °C warmer than Paris.`,
  ],
  nights: [() => toolUse('calculator', { expression: '4 * 135 * 1.1' }), ([total]) => `They cost ${total.text} euros.`],
  Atlantis: [() => weather('Atlantis'), ([answer]) => `I cannot say. ${answer.text}`],
};

export function script({ prompt, turn, results }) {
  const word = Object.keys(conversations).find((key) => prompt.includes(key));
  return word ? conversations[word][turn](results) : 'The scripted model has no answer to this. Try --live.';
}
