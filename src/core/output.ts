import type { Json } from './json.js';
import type { Run } from './run.js';

export type OutputCheck = { output: Json } | { problems: string };

/** An answer that fails the schema goes back for correction, while the run has turns left. */
export function withOutput(run: Run, check: OutputCheck): Run {
  const { agent, progress } = run;
  if ('output' in check) return { ...run, progress: { ...progress, ending: check } };
  if (progress.turns >= agent.maxTurns) {
    return {
      ...run,
      progress: { ...progress, ending: { error: { code: 'invalid_output', message: check.problems } } },
    };
  }
  const content = `${check.problems}\nAnswer again, with only the corrected JSON.`;
  return {
    ...run,
    entries: [...run.entries, { kind: 'input', messages: [{ role: 'user', content }] }],
    progress: { ...progress, ending: undefined },
  };
}
