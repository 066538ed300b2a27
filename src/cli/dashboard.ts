import { once } from 'node:events';
import { serveDashboard } from '../dashboard/index.js';
import { EXIT } from './exit.js';
import { type GlobalOptions, onInterrupt, readConfig, withMill } from './session.js';
import { note } from './terminal.js';

interface DashboardFlags extends GlobalOptions {
  host: string;
  port: number;
  readOnly?: boolean;
}

export async function dashboard(flags: DashboardFlags): Promise<number> {
  const { host, port, readOnly } = flags;
  const config = await readConfig(flags, 'redis');
  return withMill(config, async (mill) => {
    const { url, close } = await serveDashboard(mill, { host, port, readOnly, logger: config.logger });
    const signal = onInterrupt(() => process.exit(EXIT.interrupted));
    note(`Dashboard ready at ${url}`);
    await once(signal, 'abort');
    await close();
    return EXIT.succeeded;
  });
}
