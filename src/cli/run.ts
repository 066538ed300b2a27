import { text } from 'node:stream/consumers';
import { EXIT } from './exit.js';
import { follow } from './follow.js';
import { detachedNote, readSubmitConfig, type SubmitOptions, withMill, withWorker } from './session.js';
import { note, print, printJson } from './terminal.js';

export async function run(words: string[], options: SubmitOptions & { id?: string }): Promise<number> {
  const { config, agent, works } = await readSubmitConfig(options);
  const prompt = words.join(' ') === '-' ? await text(process.stdin) : words.join(' ');
  return withMill(config, (mill) =>
    withWorker(mill, config, works, async (worker) => {
      const submitted = await mill.submit(agent, prompt, { id: options.id });
      if (!options.detach) return follow(submitted, options.json, worker);
      if (options.json) printJson({ runId: submitted.id });
      else print(submitted.id);
      note(detachedNote(config));
      return EXIT.succeeded;
    }),
  );
}
