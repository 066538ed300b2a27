import { keepSecret } from '../../telemetry/secrets.js';
import type { Server } from './options.js';

const SECRET_NAME = /(authorization|auth|cookie|credentials?|key|password|secret|signature|token)$/i;
const PUBLIC_HEADER = /^(accept|content-type|origin|referer|user-agent)/i;

export type Redact = (text: string) => string;

function secretsOf(server: Server): string[] {
  const headers = Object.entries((server.url !== undefined && server.headers) || {});
  const named = server.url === undefined ? Object.entries(server.env ?? {}) : new URL(server.url).searchParams;
  return [
    ...[...headers, ...named].filter(([name]) => SECRET_NAME.test(name)),
    ...headers.filter(([name, value]) => value.length >= 20 && !PUBLIC_HEADER.test(name)),
  ]
    .flatMap(([, value = '']) => [value.trim(), value.trim().replace(/^\w+ +/, '')])
    .filter((value) => value.length >= 6);
}

/** Hides only this server's secrets, since the wider `scrub` would alter a file that the model reads to edit it. */
export function guardSecrets(server: Server): Redact {
  const secrets = secretsOf(server);
  for (const secret of secrets) keepSecret(secret);
  const forms = secrets.flatMap((secret) => [secret, JSON.stringify(secret).slice(1, -1)]);
  return (text) => forms.reduce((clean, form) => clean.replaceAll(form, '[redacted]'), text);
}
