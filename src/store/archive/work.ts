import { type Archive, jsonOf } from '../../archive/archive.js';
import { type Address, nameOf } from '../../archive/names.js';
import { toWellFormedJson } from '../../core/json.js';
import type { Link } from '../link.js';
import { fetchAll } from '../pipeline.js';
import { parseControl, parsed, type Text } from '../replies.js';
import { PAGE_ROWS } from '../schema/constants.js';
import type { BatchControl } from '../schema/index.js';
import { callsForPage, fieldsOfRun, isTooLargeForPage, type WholeRun } from './objects.js';
import type { ArchivedRows, RowPayloads } from './pages.js';

export interface Terms {
  count: number;
  /** The time for writing, after which the objects are erased and the work goes to another. */
  leaseMs: number;
  /** How long a run must have been idle. Without it, only what a deletion calls for is claimed. */
  idleMs?: number;
}

export interface Claim {
  drafts: Address[];
  erase: Address[];
  more: boolean;
}

export interface Written {
  /** Undefined if there was nothing left to copy. */
  name?: string;
  /** Tells Redis to use the object. It refuses if what was copied has changed meanwhile. */
  keep(): Promise<unknown>;
}

const memberOf = ({ version, part, id }: Address): string => `${version} ${part} ${id}`;

function addressOf(member: string): Address {
  const [version, part, ...id] = member.split(' ');
  return { version, part, id: id.join(' ') } as Address;
}

/** The steps by which runs, pages and batches move to the archive, and deletions reach it. */
export class ArchiveWork {
  constructor(
    private readonly link: Link,
    private readonly rows: ArchivedRows,
  ) {}

  async claim(terms: Terms): Promise<Claim> {
    type Reply = { drafts?: string[]; erase?: string[]; more: boolean };
    const {
      drafts = [],
      erase = [],
      more,
    } = await this.link.ask<Reply>({ op: 'claimArchiving', access: 'small', args: terms });
    return { drafts: drafts.map(addressOf), erase: erase.map(addressOf), more };
  }

  /** `wholes` has the runs as they were read after the claim. */
  write(archive: Archive, draft: Address, wholes: Map<string, WholeRun>): Promise<Written> {
    return draft.part === 'run'
      ? this.writeRun(archive, draft, wholes.get(draft.id))
      : this.writeBatchPart(archive, draft);
  }

  async isAnyRunning(): Promise<boolean> {
    return (await this.link.read<[number]>(['EXISTS', this.link.keys.index('status:running')]))[0] === 1;
  }

  async giveUp(draft: Address, { idleMs }: Terms, pauseMs: number): Promise<void> {
    await this.link.send({ op: 'giveUpDraft', access: 'hint', args: { object: memberOf(draft), idleMs, pauseMs } });
  }

  async noteErased(objects: Address[]): Promise<void> {
    const { keys } = this.link;
    await this.link.commands('hint', [
      ['SREM', keys.toErase(), ...objects.map(memberOf)],
      ['HINCRBY', keys.archive(), 'erasures', 1],
    ]);
  }

  /** Some of the Files API's ids for the uploads of batches that have been deleted. */
  async abandonedUploads(count: number): Promise<string[]> {
    return (await this.link.read<[string[]]>(['SRANDMEMBER', this.link.keys.uploads(), count]))[0];
  }

  async noteUploadDeleted(id: string): Promise<void> {
    await this.link.commands('hint', [['SREM', this.link.keys.uploads(), id]]);
  }

  private async writeRun(archive: Archive, draft: Address, whole: WholeRun | undefined): Promise<Written> {
    const { seq, step, copy } = whole?.control ?? {};
    const args = { id: draft.id, version: draft.version, seq, step, copy, large: whole && isTooLargeForPage(whole) };
    const [name, payloads] = [nameOf(draft), [whole ? callsForPage(whole) : '']];
    if (whole) await archive.write(name, 'run', fieldsOfRun(whole), { entries: whole.entries });
    return { name: whole && name, keep: () => this.link.send({ op: 'evict', access: 'small', args, payloads }) };
  }

  private async writeBatchPart(archive: Archive, draft: Address): Promise<Written> {
    const { link } = this;
    const { id: key, part, version } = draft;
    const batch = parsed<BatchControl>((await link.read<[Text]>(['HGET', link.keys.group(key), 'control']))[0]);
    const id = JSON.stringify(key.replace('batch:', ''));
    let steps: Record<string, number> | undefined;
    if (batch && part === 'batch') {
      const { control, ...state } = await link.fetch((redis) => redis.hgetall(link.keys.group(key)));
      await archive.write(nameOf(draft), 'batch', { id, control, state: toWellFormedJson(state) });
    } else if (batch) {
      const page = await this.readPage(key, Number(part.slice('rows-'.length)));
      await archive.write(nameOf(draft), 'rows', {
        id,
        revision: `${batch.revision}`,
        rows: `[${page.lines.join(',')}]`,
      });
      steps = page.steps;
    }
    const args = { key, part, version, createdAt: batch?.createdAt, revision: batch?.revision, rows: steps };
    return { name: batch && nameOf(draft), keep: () => link.send({ op: 'keepBatchPart', access: 'small', args }) };
  }

  /** The lines of a page's archived rows, and the steps of those whose payloads Redis is to give up for them. */
  private async readPage(key: string, page: number): Promise<{ lines: string[]; steps: Record<string, number> }> {
    const { link } = this;
    const range = [page * PAGE_ROWS + 1, (page + 1) * PAGE_ROWS];
    const [ids] = await link.read<[string[]]>(['ZRANGEBYSCORE', link.keys.positions(key), ...range]);
    const controls = await link.read<Text[]>(...ids.map((id) => ['HGET', link.keys.run(id), 'control']));
    const stubs = controls.flatMap((text) => (text ? parseControl(text) : [])).filter((run) => run.archived);
    const replies = await fetchAll<unknown>(
      link,
      stubs.flatMap(({ id, large }) => [
        ['hmget', link.keys.run(id), 'scores', ...(large ? [] : ['result', 'context', 'calls'])],
        ['lindex', link.keys.transcript(id), 0],
      ]),
    );
    const held = stubs.map((_, index) => {
      const [scores, result, context, calls] = replies[2 * index] as Text[];
      return { scores, result, context, calls, input: replies[2 * index + 1] as Text };
    });
    const lacking = stubs.filter(({ large }, index) => !large && !(held[index]?.result && held[index].input));
    const earlier = await this.rows.payloadsOf(key, lacking, { skipsDamaged: true });
    const steps: Record<string, number> = {};
    const lines = stubs.map(({ id: runId, rowId, position, step }, index) => {
      const own = held[index] as (typeof held)[number];
      const textOf = (name: keyof RowPayloads): string | undefined => {
        const value = earlier.get(runId)?.[name];
        return own[name] ?? (value === undefined ? undefined : toWellFormedJson(value));
      };
      if (own.result || own.context) steps[runId] = step;
      return jsonOf({
        runId: JSON.stringify(runId),
        rowId: JSON.stringify(rowId),
        position: `${position}`,
        step: `${step}`,
        input: textOf('input'),
        context: textOf('context'),
        calls: textOf('calls'),
        result: textOf('result'),
        scores: own.scores ?? undefined,
      });
    });
    return { lines, steps };
  }
}
