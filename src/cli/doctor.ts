import { diagnose } from '../local/doctor/index.js';
import { EXIT } from './exit.js';
import { type GlobalOptions, readConfig } from './session.js';
import { paint, plain, print, printJson } from './terminal.js';

const COLORS = { ok: 'green', advice: 'yellow', problem: 'red' } as const;
const LABEL_WIDTH = 9;

export async function doctor(options: GlobalOptions): Promise<number> {
  const findings = await diagnose(await readConfig(options, 'agents'));
  const ok = findings.every(({ level }) => level !== 'problem');
  if (options.json) printJson({ ok, findings });
  else {
    for (const { level, message, fix } of findings) {
      process.stdout.write(paint(COLORS[level], level.padEnd(LABEL_WIDTH), process.stdout));
      print(plain(fix ? `${message}\n${' '.repeat(LABEL_WIDTH)}${fix}` : message));
    }
  }
  return ok ? EXIT.succeeded : EXIT.failed;
}
