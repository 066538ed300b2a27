// The web server holds only a client: no tool code, no API key and no state.
import { readFileSync } from 'node:fs';
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { HTTPException } from 'hono/http-exception';
import { streamSSE } from 'hono/streaming';
import { connect } from 'turnmill';

/** A real app takes this from its session. */
const customer = 'ann';
const STATUSES = { invalid_input: 400, not_found: 404, conflict: 409 };

const page = readFileSync(new URL('index.html', import.meta.url), 'utf8');
const mill = await connect({});
/** The customer is part of the id, so nobody can name another's conversation. */
const idOf = (c) => `${customer}:${c.req.param('chat')}`;

/** Another site's page cannot send JSON without the browser asking first. */
async function messageOf(c) {
  const body = c.req.header('content-type') === 'application/json' && (await c.req.json().catch(() => null));
  if (typeof body?.text === 'string') return body;
  throw new HTTPException(400, { message: 'Send JSON such as {"text":"Hello"}.' });
}

const app = new Hono()
  .onError((error, c) => c.text(error.message, error.status ?? STATUSES[error.code] ?? 503))
  .get('/', (c) => c.html(page))
  .put('/chats/:chat', async (c) => {
    const own = { id: idOf(c), context: { customer }, group: customer, tags: [`customer:${customer}`] };
    await mill.submit('support', (await messageOf(c)).text, own);
    return c.body(null, 202);
  })
  .post('/chats/:chat', async (c) => {
    const { text, id, interrupt } = await messageOf(c);
    await mill.run(idOf(c)).send(text, { id, interrupt });
    return c.body(null, 202);
  })
  .delete('/chats/:chat', async (c) => c.body(null, (await mill.run(idOf(c)).delete()) ? 204 : 404))
  .get('/chats/:chat', async (c) => {
    const run = mill.run(idOf(c));
    const after = c.req.header('last-event-id') || c.req.query('after') || undefined;
    const opening = after ? undefined : (await run.details()).entries[0]?.messages[0];
    const left = new AbortController();
    const events = run.events({ after, signal: left.signal });
    return streamSSE(c, async (stream) => {
      stream.onAbort(() => left.abort());
      const write = (event) => stream.writeSSE({ id: event.id, data: JSON.stringify(event) });
      // Each connection gives the text so far again.
      await write({ type: 'reset' });
      if (opening) await write({ type: 'message', id: '0-0', ...opening });
      try {
        for await (const event of events) await write(event);
        await write({ type: 'idle' });
      } catch (error) {
        await write({ type: 'idle', problem: error.message });
      }
    });
  });

serve({ fetch: app.fetch, hostname: '127.0.0.1', port: Number(process.env.PORT ?? 3000) }, ({ port }) =>
  console.log(`Open http://127.0.0.1:${port}`),
);
