import { createHmac, timingSafeEqual } from 'node:crypto';

const encode = (text: string): string => Buffer.from(text).toString('base64url');

/** Names one call and proves that its tool gave it out. It is safe in a URL, and the same for every attempt. */
export function completionToken(secret: string, runId: string, callId: string): string {
  const subject = `${encode(runId)}.${encode(callId)}`;
  return `${subject}.${createHmac('sha256', secret).update(subject).digest('base64url')}`;
}

export function readToken(token: string): { runId: string; callId: string; isSignedBy(secret: string): boolean } {
  const [runId = '', callId = ''] = token.split('.').map((part) => Buffer.from(part, 'base64url').toString());
  const isSignedBy = (secret: string): boolean => {
    const [given, right] = [Buffer.from(token), Buffer.from(completionToken(secret, runId, callId))];
    return given.length === right.length && timingSafeEqual(given, right);
  };
  return { runId, callId, isSignedBy };
}
