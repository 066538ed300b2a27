import { ToolError } from '@anthropic-ai/sdk/lib/tools/ToolError';
import { z } from 'zod';
import type { Tool } from '../../core/tool.js';

export interface CurrentTime {
  /** ISO 8601, with the zone's offset. */
  time: string;
  weekday: string;
  timeZone: string;
}

const input = z.object({
  timeZone: z.string().max(100).default('UTC').describe('An IANA time zone, such as "Asia/Tokyo" or "Europe/Paris".'),
});

export const getTime: Tool<typeof input, CurrentTime> = {
  name: 'get_time',
  description:
    'Gives the current date, time and weekday in one time zone, UTC unless another is named. ' +
    "Use it whenever an answer depends on today's date or the time now, which you cannot otherwise know. " +
    'The time is in ISO 8601 with its UTC offset. It does not convert past or future times.',
  input,
  idempotent: true,
  run({ timeZone }): CurrentTime {
    const parts = formatterFor(timeZone).formatToParts(new Date());
    const part = (type: Intl.DateTimeFormatPartTypes): string => parts.find((each) => each.type === type)?.value ?? '';
    const date = `${part('year')}-${part('month')}-${part('day')}`;
    const clock = `${part('hour')}:${part('minute')}:${part('second')}`;
    const offset = part('timeZoneName').replace('GMT', '') || '+00:00';
    return { time: `${date}T${clock}${offset}`, weekday: part('weekday'), timeZone };
  },
};

function formatterFor(timeZone: string): Intl.DateTimeFormat {
  try {
    return new Intl.DateTimeFormat('en-US', {
      timeZone,
      timeZoneName: 'longOffset',
      weekday: 'long',
      year: 'numeric',
      month: '2-digit',
      day: '2-digit',
      hour: '2-digit',
      minute: '2-digit',
      second: '2-digit',
      hourCycle: 'h23',
    });
  } catch {
    throw new ToolError(`Unknown time zone "${timeZone}". Use an IANA name, such as "America/New_York" or "UTC".`);
  }
}
