import { readFile } from 'node:fs/promises';
import { type Context, Hono } from 'hono';
import { etag } from 'hono/etag';
import { getMimeType } from 'hono/utils/mime';
import type { Session } from './contract.js';
import { Refusal, STATUS, toApiError } from './errors.js';
import { type Access, browserHeaders, checkHost, checkOrigin, checkRights, isAuthorized } from './guards.js';
import { METRICS_TYPE, metricsOf } from './metrics.js';
import { openApiDocument } from './openapi.js';
import { type Route, readInput, type Services } from './route.js';
import { routes } from './routes.js';

/** The same folder from src/ and from dist/. */
const PUBLIC = new URL('../../dist/dashboard/public/', import.meta.url);

async function pageFile(context: Context, name: string): Promise<Response> {
  const bytes = await readFile(new URL(name, PUBLIC)).catch(() => {
    throw new Refusal('not_found', `There is no ${name}. In a checkout, npm run build makes the page.`);
  });
  return context.body(bytes, 200, { 'content-type': getMimeType(name) as string, 'cache-control': 'no-cache' });
}

/** A request meets the guards in the order in which they stand here, up to the route that answers it. */
export function createApp(services: Services, access: Access, basePath: string): Hono {
  const { mill, log } = services;
  const app = new Hono();
  app.onError((error, context) => {
    const body = toApiError(error, log);
    return context.json(body, STATUS[body.error.code]);
  });
  app.use(browserHeaders, checkHost(access));
  // The page's links are relative to its folder.
  if (basePath) app.get(basePath, (context) => context.redirect(`.${basePath.slice(basePath.lastIndexOf('/'))}/`));
  app.get(`${basePath}/`, etag(), (context) => pageFile(context, 'index.html'));
  app.get(`${basePath}/:file{[\\w-]+\\.(?:html|js|css|svg|ico)}`, etag(), (context) =>
    pageFile(context, context.req.param('file') as string),
  );

  app.use(checkOrigin, (context, next) => {
    context.header('cache-control', 'no-store');
    return next();
  });
  app.get(`${basePath}/api/openapi.json`, (context) => context.json(openApiDocument(basePath)));
  app.get(`${basePath}/api/session`, (context) => {
    const authorized = isAuthorized(context, access);
    const namespace = authorized ? mill.fleet.namespace : null;
    const session: Session = { needsToken: access.token !== false, authorized, readOnly: access.readOnly, namespace };
    return context.json(session);
  });

  app.use(checkRights(access));
  app.get(`${basePath}/metrics`, async (context) =>
    context.body(await metricsOf(mill.fleet), 200, { 'content-type': METRICS_TYPE }),
  );
  for (const [name, spec] of Object.entries<Route>(routes)) {
    const [method = '', path = ''] = name.split(' ');
    app.on(method, basePath + path, async (context) => {
      const input = (await readInput(context, spec)) as never;
      const id = context.req.param('id') ?? context.req.param('name') ?? '';
      const output = await spec.handle({ ...services, context, input, id });
      return output instanceof Response ? output : context.json(output as object, spec.status ?? 200);
    });
  }
  app.all('*', ({ req }) => {
    throw new Refusal('not_found', `There is no route ${req.method} ${req.path}. See ${basePath}/api/openapi.json.`);
  });
  return app;
}
