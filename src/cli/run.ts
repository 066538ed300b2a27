import { text } from 'node:stream/consumers';
import { startWorker } from '../local/open.js';
import { EXIT } from './exit.js';
import { follow } from './follow.js';
import { readSubmitConfig, type SubmitOptions, withMill } from './session.js';
import { print, printJson } from './terminal.js';

export async function run(words: string[], options: SubmitOptions & { id?: string }): Promise<number> {
  const { config, agent, works } = await readSubmitConfig(options);
  const prompt = words.join(' ') === '-' ? await text(process.stdin) : words.join(' ');
  return withMill(config, async (mill) => {
    const worker = works ? await startWorker(config) : undefined;
    try {
      const submitted = await mill.submit(agent, prompt, { id: options.id });
      if (!options.detach) return await follow(submitted, options.json);
      if (options.json) printJson({ runId: submitted.id });
      else print(submitted.id);
      return EXIT.succeeded;
    } finally {
      await worker?.close({ graceMs: 1000 });
    }
  });
}
