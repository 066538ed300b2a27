import { ApiError } from './errors.js';
import { History } from './history.js';
import { sleep } from './http.js';
import type { Journal, RecordedRequest } from './journal.js';
import { composeMessage } from './message.js';
import { readPrompt } from './prompt.js';
import { checkRequest } from './rules/index.js';
import { nextAction, type Script, scriptRequest } from './script.js';
import type { RawStep, ReplyStep } from './steps.js';
import type { Message } from './wire.js';

export interface ResponderOptions {
  script: Script;
  /** The wait before every live response from the script begins. */
  latencyMs?: number;
}

export type Answer = (ReplyStep & { message: Message }) | RawStep | { kind: 'expired' };

/** Takes one request, live or from a batch, through the rules, the script and the accounts. */
export class Responder {
  readonly #options: ResponderOptions;
  readonly #journal: Journal;
  readonly #history = new History();
  readonly #attempts = new Map<string, number>();

  constructor(options: ResponderOptions, journal: Journal) {
    this.#options = options;
    this.#journal = journal;
  }

  /** Resolves when the response is due to begin. Throws the `ApiError` to answer with, if that is the answer. */
  async answer(entry: RecordedRequest): Promise<Answer> {
    const { body, turns } = checkRequest(entry.body);
    const prompt = readPrompt(body, turns);
    this.#history.check(body, prompt);
    const usage = {
      input_tokens: prompt.tokens,
      cache_read_input_tokens: 0,
      cache_creation_input_tokens: 0,
      cache_creation: { ephemeral_5m_input_tokens: 0, ephemeral_1h_input_tokens: 0 },
    };

    const attempt = (this.#attempts.get(prompt.digest) ?? 0) + 1;
    this.#attempts.set(prompt.digest, attempt);
    const action = await nextAction(this.#options.script, scriptRequest(body, turns, attempt));
    const delayMs = (this.#options.latencyMs ?? 0) + ((action.kind === 'reply' && action.options.delayMs) || 0);
    if (delayMs > 0) await sleep(delayMs);

    if (action.kind === 'error') throw action.error;
    if (action.kind === 'raw') entry.status = action.status;
    if (action.kind !== 'reply') return action;
    const { interruption } = action;
    if (interruption instanceof ApiError && !body.stream) throw interruption;

    const message = composeMessage(action, body, usage, 'standard');
    this.#history.issue(prompt, message);
    this.#journal.bill(entry, message.usage);
    entry.status = 200;
    if (interruption === undefined) entry.reply = message;
    else entry.error = interruption instanceof ApiError ? interruption.message : interruption;
    return { ...action, message };
  }
}
