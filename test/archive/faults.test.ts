import { readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pino } from 'pino';
import { expect, onTestFinished, test, vi } from 'vitest';
import { Archive } from '../../src/archive/archive.js';
import { resolveConfig } from '../../src/config/config.js';
import { TurnmillError } from '../../src/core/errors.js';
import { defineAgent } from '../../src/index.js';
import { diagnose } from '../../src/local/doctor/index.js';
import { Restoring } from '../../src/store/archive/restoring.js';
import { ArchiveWork } from '../../src/store/archive/work.js';
import { BatchStore } from '../../src/store/batches.js';
import { fault, toolUse } from '../../src/testing/index.js';
import { collect } from '../conversations/support.js';
import { addClient, addWorker, MODEL, tool, until } from '../support/fleet.js';
import { gate, ownRedis, times } from '../support/probes.js';
import { folderPlace, newFolder } from './places.js';
import { CUT, startArchiving, viewOf } from './support.js';

const failure = (code, words) => ({ code, message: expect.stringContaining(words) });

/** Makes the next write of an object whose name has these words wait, before or after it is made. */
function holdWrite(words, when) {
  const held = gate();
  const { write } = Archive.prototype;
  const spy = vi.spyOn(Archive.prototype, 'write').mockImplementation(async function (...args) {
    if (held.calls.length > 0 || !args[0].includes(words)) return write.apply(this, args);
    if (when === 'after') await write.apply(this, args);
    await held.run(undefined, args[0]);
    if (when === 'before') await write.apply(this, args);
    held.done = true;
  });
  onTestFinished(() => spy.mockRestore());
  return {
    reached: () => until(() => expect(held.calls).toHaveLength(1)),
    release: () => held.open() ?? until(() => expect(held.done).toBe(true)),
  };
}

/** Refuses to write the objects whose names have these words, until it is restored. */
function refuseWrites(words) {
  const { write } = Archive.prototype;
  const spy = vi.spyOn(Archive.prototype, 'write').mockImplementation(function (name, ...rest) {
    const refusal = new TurnmillError('archive_unavailable', 'Permission denied.');
    return name.includes(words) ? Promise.reject(refusal) : write.call(this, name, ...rest);
  });
  onTestFinished(() => spy.mockRestore());
  return spy;
}

/** Restores one run at a time, the oldest of those that are ready first, and acts as soon as this one is back. */
async function restoreAnd({ mill }, runId, act) {
  const { run } = Restoring.prototype;
  const ready = [];
  let turn = Promise.resolve();
  const spy = vi.spyOn(Restoring.prototype, 'run').mockImplementation(function (...args) {
    return new Promise((resolve, reject) => {
      ready.push({ args, resolve, reject });
      turn = turn.then(async () => {
        await sleep(50);
        const next = ready.sort((a, b) => a.args[0].control.seq - b.args[0].control.seq).shift();
        const restore = async () => {
          const state = await run.apply(this, next.args);
          if (next.args[0].control.id === runId) await act(mill.run(runId));
          return state;
        };
        await restore().then(next.resolve, next.reject);
      });
    });
  });
  await mill.archive.restore().finally(() => spy.mockRestore());
}

/** Submits until it is refused. Redis's buffers come and go, so one that was just over the mark may take a few more. */
const fill = ({ ask }) => ask('cut').then(() => fill({ ask }));

function logged() {
  const lines = [];
  return { lines, logger: pino({ level: 'warn' }, { write: (line) => lines.push(JSON.parse(line).msg) }) };
}

test('a disk that is away only for one read or one deletion loses nothing', async () => {
  const place = await folderPlace();
  const fleet = await startArchiving(place);
  const run = fleet.mill.run((await fleet.ask('echo')).runId);
  await fleet.worker.close();
  for (const method of ['read', 'remove']) {
    const real = Archive.prototype[method];
    vi.spyOn(Archive.prototype, method).mockImplementationOnce(function (...args) {
      const bringBack = place.takeAway();
      return real.apply(this, args).finally(bringBack);
    });
  }
  expect((await run.details()).messages).toHaveLength(4);
  await run.delete();
  await addWorker(fleet.config);
  await fleet.settled();
  expect(await fleet.names()).toEqual([]);
});

test('a process that sees another archive does not use it, until that is adopted', async () => {
  const fleet = await startArchiving(await folderPlace());
  const run = await fleet.mill.submit('agent', 'Hello');
  await run.result();
  await fleet.settled();
  await fleet.worker.close();

  const other = { ...fleet.config, archive: newFolder() };
  await addWorker(other);
  const client = await addClient(other);
  await fleet.ask('huge');
  await expect(client.run(run.id).details()).rejects.toMatchObject(
    failure('archive_unavailable', 'is not the archive'),
  );
  await until(async () => expect((await client.fleet.storage()).warning).toContain('turnmill archive adopt'));
  expect(readdirSync(other.archive)).toEqual([]);

  expect(await client.archive.adopt()).toBe(other.archive);
  await fleet.settled();
  expect(await fleet.inRedis()).not.toContain('PRIVATE');
  await expect(client.run(run.id).details()).rejects.toMatchObject(failure('archive_damaged', 'is missing'));
});

test('an archive that is copied elsewhere is still the same one', async () => {
  const place = await folderPlace();
  const fleet = await startArchiving(place);
  const { runId } = await fleet.ask('echo');
  await fleet.worker.close();
  const archive = join(newFolder(), 'moved');
  renameSync(place.location, archive);
  await addWorker({ ...fleet.config, archive });
  expect((await (await fleet.bareClient()).run(runId).details()).messages).toHaveLength(4);
});

test.each(['before', 'after'])('a message that comes just %s a run is copied is not lost', async (when) => {
  const write = holdWrite('runs/', when);
  const fleet = await startArchiving(await folderPlace());
  const run = await fleet.mill.submit('agent', 'One');
  await write.reached();
  await (await run.send('Two')).result();
  await write.release();
  await fleet.settled();
  expect((await run.details()).messages).toHaveLength(4);
  expect(await fleet.names()).toHaveLength(1);
});

test('a worker that wakes with an old copy neither replaces a newer one nor brings back a deleted run', async () => {
  for (const isDeleted of [false, true]) {
    const write = holdWrite('runs/', 'before');
    const fleet = await startArchiving(await folderPlace(), { config: { recoveryMs: 1000 } });
    const run = await fleet.mill.submit('agent', 'One');
    await write.reached();
    await addWorker(fleet.config);
    await (await run.send('Two')).result();
    await fleet.settled();
    if (isDeleted) await run.delete();
    await write.release();
    await until(async () => expect(await fleet.names()).toHaveLength(isDeleted ? 0 : 1));
    if (!isDeleted) expect((await run.details()).messages).toHaveLength(4);
    vi.restoreAllMocks();
  }
});

test('what a paused writer leaves behind when it dies is not restored, and is erased', async () => {
  const place = await folderPlace();
  const { write } = Archive.prototype;
  const held = gate();
  // The first writer is not heard from again.
  vi.spyOn(Archive.prototype, 'write').mockImplementationOnce(function (...args) {
    return held.run(undefined, () => write.apply(this, args));
  });
  onTestFinished(() => vi.restoreAllMocks());
  const fleet = await startArchiving(place, { config: { recoveryMs: 1000 } });
  const run = await fleet.mill.submit('agent', 'One');
  onTestFinished(() => held.open());
  await until(() => expect(held.calls).toHaveLength(1));
  const [writeLate] = held.calls;
  await addWorker(fleet.config);
  await fleet.settled();
  await run.delete();
  await fleet.settled();

  await writeLate();
  expect((await fleet.mill.archive.restore()).runs).toBe(0);
  await until(async () => expect(await fleet.names()).toEqual([]));
});

test('a disk that goes away during a restore is not taken for an empty one', async () => {
  const place = await folderPlace();
  const fleet = await startArchiving(place);
  await fleet.ask('Hello');
  await fleet.loseRedis();
  const { list } = Archive.prototype;
  vi.spyOn(Archive.prototype, 'list').mockImplementation(function (...args) {
    const bringBack = place.takeAway();
    return list.apply(this, args).finally(bringBack);
  });
  onTestFinished(() => vi.restoreAllMocks());
  await expect(fleet.mill.archive.restore()).rejects.toMatchObject({ code: 'archive_unavailable' });
});

test.each(['run', 'batch'])('a %s that is deleted just after a restore has read it stays deleted', async (kind) => {
  const fleet = await startArchiving(await folderPlace());
  const { mill } = fleet;
  const doomed = await (kind === 'run' ? mill.submit('agent', 'Hello') : mill.submitBatch('agent', ['Hello']));
  await (kind === 'run' ? doomed.result() : doomed.wait());
  await fleet.settled();
  await fleet.worker.close();
  const step = kind === 'run' ? 'run' : 'beginBatch';
  const real = Restoring.prototype[step];
  vi.spyOn(Restoring.prototype, step).mockImplementationOnce(async function (...args) {
    await doomed.delete();
    return real.apply(this, args);
  });
  onTestFinished(() => vi.restoreAllMocks());

  expect(await mill.archive.restore()).toEqual({ runs: 0, batches: 0, problems: [] });
  expect([await mill.runs.list(), await mill.batches.list(), await fleet.names()].flat()).toEqual([]);
});

test.each(['finished', 'only recorded'])(
  'a batch whose deletion is %s before a restore has reached its rows leaves nothing behind',
  async (progress) => {
    const fleet = await startArchiving(await folderPlace());
    const { mill } = fleet;
    const batch = await mill.submitBatch('agent', ['Hello', 'huge']);
    await batch.wait();
    await fleet.settled();
    await fleet.loseRedis();
    onTestFinished(() => vi.restoreAllMocks());
    const { list } = Archive.prototype;
    vi.spyOn(Archive.prototype, 'list').mockImplementation(async function (folder) {
      if (folder !== 'runs/') return list.call(this, folder);
      if (progress === 'finished') await batch.delete();
      else {
        vi.spyOn(BatchStore.prototype, 'nextOfIntent').mockRejectedValueOnce(new Error('Killed.'));
        await expect(batch.delete()).rejects.toThrow('Killed.');
      }
      return list.call(this, folder);
    });

    const { runs, problems } = await mill.archive.restore();
    if (progress !== 'finished') await batch.delete();
    expect({ runs, problems, left: await fleet.names() }).toEqual({ runs: 0, problems: [], left: [] });
    await fleet.expectSound();
  },
);

test("a run that is deleted during a restore takes its sub-agents' runs with it, at any depth", async () => {
  const inner = defineAgent({ name: 'inner', description: 'Helps.', model: MODEL });
  const outer = defineAgent({ name: 'outer', description: 'Helps.', model: MODEL, tools: [inner] });
  const script = ({ prompt, turn }) =>
    turn === 0 && prompt !== 'Hello' ? toolUse(prompt, { task: prompt === 'outer' ? 'inner' : 'Hello' }) : 'Done.';
  const fleet = await startArchiving(await folderPlace(), { script, agent: { tools: [outer] } });
  const { runId } = await fleet.ask('outer');
  await fleet.settled();
  expect(await fleet.names()).toHaveLength(3);
  await fleet.loseRedis();

  await restoreAnd(fleet, runId, async (run) => expect(await run.delete()).toBe(true));
  expect(await fleet.names()).toEqual([]);
  expect(await fleet.mill.runs.list()).toEqual([]);
  await fleet.expectSound();
});

test("a row can be deleted only once its batch is restored, which keeps the other rows' scores", async () => {
  const script = ({ body }) =>
    JSON.stringify(body.system ?? '').includes('rubric') ? JSON.stringify({ reason: 'Seen.', pass: true }) : 'Done.';
  const agent = { graders: { polite: { rubric: 'It is polite.' } } };
  const fleet = await startArchiving(await folderPlace(), { script, agent });
  const batch = await fleet.mill.submitBatch('agent', ['SECRET', 'Other']);
  await batch.wait();
  await batch.grade();
  const [{ runId }] = await collect(batch.results());
  await fleet.settled();
  expect(await fleet.names('runs/')).toHaveLength(4);
  await fleet.loseRedis();

  await restoreAnd(fleet, runId, (run) => expect(run.delete()).rejects.toThrow('is being restored'));
  expect(await fleet.mill.run(runId).delete()).toBe(true);
  expect(await collect(batch.results())).toMatchObject([{ status: 'succeeded', scores: { polite: 1 } }]);
  expect(await fleet.names('runs/')).toHaveLength(2);
  expect(await fleet.inArchive()).not.toContain('SECRET');
  await fleet.expectSound();
});

test('a batch whose restore was interrupted is neither canceled nor run again, until it is whole', async () => {
  const fleet = await startArchiving(await folderPlace());
  const { mill } = fleet;
  const submit = () => mill.submitBatch('agent', ['One', 'Two'], { id: 'both' });
  const batch = await submit();
  await batch.wait();
  await fleet.settled();
  await fleet.loseRedis();
  onTestFinished(() => vi.restoreAllMocks());
  const { list } = Archive.prototype;
  vi.spyOn(Archive.prototype, 'list').mockImplementation(function (folder) {
    return folder === 'runs/' ? Promise.reject(new Error('Killed.')) : list.call(this, folder);
  });
  await expect(mill.archive.restore()).rejects.toThrow('Killed.');
  vi.restoreAllMocks();
  await addWorker(fleet.config);

  const refusal = { code: 'conflict', message: expect.stringContaining('is being restored') };
  await expect(batch.cancel()).rejects.toMatchObject(refusal);
  await expect(submit()).rejects.toMatchObject(refusal);
  expect((await batch.status()).waiting.message).toContain('run turnmill archive restore again');
  expect(await mill.archive.restore()).toMatchObject({ runs: 2, problems: [] });
  expect(await (await submit()).wait()).toMatchObject({ succeeded: 2 });
  expect(fleet.model.requests).toHaveLength(2);
});

test.each(['run', 'batch'])(
  'a %s that is deleted after a restore was killed takes its earlier versions with it',
  async (kind) => {
    const place = await folderPlace();
    const fleet = await startArchiving(place);
    const { mill } = fleet;
    const doomed = await (kind === 'run' ? mill.submit('agent', 'SECRET') : mill.submitBatch('agent', ['SECRET']));
    await (kind === 'run' ? doomed.result() : doomed.wait());
    await fleet.settled();
    await fleet.loseRedis();
    // Redis was lost before it had erased these.
    for (const name of await fleet.names()) {
      const earlier = name.replace(/\d+(?=-\d+\.json\.gz$)/, (time) => time - 60_000);
      await place.storage.write(earlier, await place.storage.read(name));
    }
    const step = kind === 'run' ? 'run' : 'beginBatch';
    const real = Restoring.prototype[step];
    vi.spyOn(Restoring.prototype, step).mockImplementationOnce(async function (...args) {
      await real.apply(this, args);
      throw new Error('Killed.');
    });
    onTestFinished(() => vi.restoreAllMocks());
    await expect(mill.archive.restore()).rejects.toThrow('Killed.');

    await doomed.delete();
    expect(await mill.archive.restore()).toEqual({ runs: 0, batches: 0, problems: [] });
    expect(await fleet.names()).toEqual([]);
  },
);

test('an archive that refuses to erase still takes runs at its full pace, and says what it owes', async () => {
  const refusal = new TurnmillError('archive_unavailable', 'Permission denied.');
  const remove = vi.spyOn(Archive.prototype, 'remove').mockRejectedValue(refusal);
  const claim = vi.spyOn(ArchiveWork.prototype, 'claim');
  onTestFinished(() => vi.restoreAllMocks());
  const fleet = await startArchiving(await folderPlace());
  const { runId } = await fleet.ask('SECRET');
  await fleet.settled();
  await fleet.mill.run(runId).delete();
  const problem = async () => (await fleet.mill.fleet.storage()).archive.problem;
  await until(async () => expect(await problem()).toContain('Permission denied'));

  claim.mockClear();
  await times(100, () => fleet.ask('Hello'));
  await until(async () => expect(await fleet.names('runs/')).toHaveLength(101));
  expect(claim.mock.calls.some(([{ count }]) => count > 1)).toBe(true);
  expect(await problem()).toContain('Permission denied');
  remove.mockRestore();
  await fleet.settled();
  expect(await fleet.inArchive()).not.toContain('SECRET');
});

test('a run whose object can never be written does not keep the others from the archive', async () => {
  const spy = refuseWrites('/refused.');
  const fleet = await startArchiving(await folderPlace());
  await fleet.ask('Hello', { id: 'refused' });
  await until(async () => expect((await fleet.mill.fleet.storage()).archive.problem).toContain('Permission denied'));
  await fleet.ask('Hello', { id: 'later' });
  await until(async () => expect(await fleet.names('runs/')).toEqual([expect.stringContaining('/later.')]));
  spy.mockRestore();
  await until(async () => expect(await fleet.names('runs/')).toHaveLength(2));
});

test('pages that can never be written do not keep anything else from the archive', async () => {
  const spy = refuseWrites('/rows-');
  const fleet = await startArchiving(await folderPlace());
  await times(4, async () => (await fleet.mill.submitBatch('agent', ['Hello'])).wait());
  const tried = () => new Set(spy.mock.calls.flatMap(([name]) => name.match(/.*\/rows-/) ?? []));
  await until(() => expect(tried().size).toBe(4));
  await fleet.ask('Hello', { id: 'later' });
  await until(async () => expect((await fleet.names('runs/')).join()).toContain('/later.'));
  spy.mockRestore();
  await fleet.settled();
  expect(await fleet.inRedis()).not.toContain('PRIVATE');
});

test.each(['finished', 'been restored in part'])(
  'a deleted row leaves a page that could not be written at first, in a batch that has %s',
  async (state) => {
    const place = await folderPlace();
    const fleet = await startArchiving(place);
    const batch = await fleet.mill.submitBatch('agent', ['SECRET', 'Other', 'Lost']);
    await batch.wait();
    const [deleted, , lost] = await collect(batch.results());
    await fleet.settled();
    await fleet.worker.close();
    if (state !== 'finished') {
      const name = (await fleet.names('runs/')).find((each) => each.includes(lost.runId));
      await place.storage.remove([name]);
      await fleet.loseRedis();
      expect((await fleet.mill.archive.restore()).problems).toEqual([expect.stringContaining('lacks 1')]);
    }

    const spy = refuseWrites('/rows-');
    await fleet.mill.run(deleted.runId).delete();
    await addWorker({ ...fleet.config, archiveAfterMs: 3_600_000 });
    await until(async () => expect((await fleet.mill.fleet.storage()).archive.problem).toContain('Permission denied'));
    spy.mockRestore();
    await until(async () => expect(await fleet.inArchive()).not.toContain('SECRET'));
  },
);

test('a restore erases nothing if Redis loses its batch again meanwhile', async () => {
  const fleet = await startArchiving(await folderPlace());
  const batch = await fleet.mill.submitBatch('agent', ['Hello']);
  await batch.wait();
  await fleet.settled();
  await fleet.loseRedis();
  const names = await fleet.names();
  onTestFinished(() => vi.restoreAllMocks());
  const { list } = Archive.prototype;
  vi.spyOn(Archive.prototype, 'list').mockImplementation(async function (folder) {
    if (folder === 'runs/') await fleet.redis.del(`turnmill:{${fleet.config.namespace}}:group:batch:${batch.id}`);
    return list.call(this, folder);
  });
  expect((await fleet.mill.archive.restore()).problems).toEqual([expect.stringContaining('is lost')]);
  expect(await fleet.names()).toEqual(names);
});

test('a row with an entry that cannot be read does not keep other runs from the archive', async () => {
  const fleet = await startArchiving({});
  const batch = await fleet.mill.submitBatch('agent', ['echo']);
  await batch.wait();
  await fleet.worker.close();
  const [transcript] = await fleet.redis.keys(`turnmill:{${fleet.config.namespace}}:transcript:*`);
  await fleet.redis.lset(transcript, 1, '{"kind":"reply",');
  await addWorker({ ...fleet.config, archive: newFolder() });
  // The first may move in the same step as the row.
  for (const input of ['One', 'Two']) {
    const key = `turnmill:{${fleet.config.namespace}}:transcript:${(await fleet.ask(input)).runId}`;
    await vi.waitFor(async () => expect(await fleet.redis.exists(key)).toBe(0), { timeout: 15_000 });
  }
});

test('a run stays in Redis until its object has been flushed', async () => {
  const flush = vi.spyOn(Archive.prototype, 'flush').mockRejectedValue(new Error('The disk has failed.'));
  onTestFinished(() => flush.mockRestore());
  const fleet = await startArchiving(await folderPlace());
  const { runId } = await fleet.ask('echo');
  await until(async () => expect((await fleet.mill.fleet.storage()).warning).toContain('The disk has failed.'));
  expect(flush).toHaveBeenCalledWith([expect.stringContaining(runId)]);
  expect(await fleet.inRedis()).toContain('A PRIVATE result');
  flush.mockRestore();
  await fleet.settled();
  expect(await fleet.inRedis()).not.toContain('PRIVATE');
});

test('two messages at once bring a run back whole, and none of its history goes through a script', async () => {
  const { server, admin } = await ownRedis(['--appendonly', 'no']);
  const fleet = await startArchiving(await folderPlace(), { config: { redis: server.url } });
  const run = fleet.mill.run((await fleet.ask('cut SECRET')).runId);
  await fleet.settled();
  const scripts = [];
  const monitor = await admin.monitor();
  onTestFinished(() => monitor.disconnect());
  monitor.on('monitor', (_, [name, ...args]) => /^eval/i.test(name) && scripts.push(args.join()));

  const sent = await Promise.all(['One', 'Two'].map((text) => run.send(text)));
  await Promise.all(sent.map((exchange) => exchange.result()));
  await fleet.settled();
  const { details, wholeResults } = await viewOf(run);
  expect([details.messages.length, wholeResults]).toEqual([8, [CUT]]);
  expect(scripts.filter((script) => script.includes('"op":"bringBack"'))).not.toEqual([]);
  expect(scripts.filter((script) => /cut SECRET|PRIVATE PRIVATE/.test(script)).length).toBe(0);
  expect(await admin.keys('*:staged*')).toEqual([]);
});

test("a stub keeps 300 bytes of a run's error, and the archive the rest", async () => {
  const script = () => fault.error(400, { message: '日本語'.repeat(90) });
  const fleet = await startArchiving(await folderPlace(), { script });
  const { runId, error } = await fleet.ask('Hello');
  await fleet.settled();
  const details = await fleet.mill.run(runId).details();
  expect(details.result.error).toEqual(error);
  expect(error.message.startsWith(details.error.message)).toBe(true);
  expect(Buffer.byteLength(details.error.message)).toSatisfy((bytes) => bytes > 297 && bytes <= 300);
});

test('a row that is deleted while its page is being written is not left in the page', async () => {
  const write = holdWrite('rows-', 'before');
  const fleet = await startArchiving(await folderPlace());
  const batch = await fleet.mill.submitBatch('agent', ['SECRET', 'Other']);
  await write.reached();
  await batch.wait();
  await fleet.mill.run((await collect(batch.results()))[0].runId).delete();
  await write.release();
  await fleet.settled();
  expect(await fleet.inArchive()).not.toContain('SECRET');
  expect(await collect(batch.results())).toHaveLength(1);
});

test('a small Redis warns, holds rows back while the archive is down, and then finishes far more than it holds', async () => {
  const { server } = await ownRedis(['--maxmemory', '8mb', '--appendonly', 'no']);
  const [place, { lines, logger }] = [await folderPlace(), logged()];
  const fleet = await startArchiving(place, { config: { redis: server.url, logger, archiveAfterMs: 3_600_000 } });
  const chat = await fleet.mill.submit('agent', 'Hello');
  await chat.result();
  const mount = place.takeAway();
  const batch = await fleet.mill.submitBatch('agent', Array(80).fill('cut'), { concurrency: 3 });
  await until(async () =>
    expect((await batch.status()).waiting?.message).toMatch(/no new run starts.*not the archive/),
  );
  await until(() => expect(lines.join()).toContain('% full'));
  expect(lines.join()).toContain('What the archive refuses waits in Redis');
  await expect(fill(fleet)).rejects.toMatchObject({ code: 'redis_full' });

  mount();
  expect(await batch.wait()).toMatchObject({ succeeded: 80 });
  // Its idle time is far from over.
  expect((await fleet.names('runs/')).join()).toContain(chat.id);
  expect((await (await chat.send('Again')).result()).status).toBe('succeeded');
});

test('with no archive, a Redis that fills up says so long before, and keeps every transcript', async () => {
  const { server } = await ownRedis(['--maxmemory', '8mb', '--appendonly', 'no']);
  const { mill, ask, config } = await startArchiving({}, { config: { redis: server.url } });
  const first = await ask('cut');
  // Redis's buffers come and go, so the first reading above the mark may not last.
  let finding = { level: 'ok' };
  while (finding.level === 'ok') {
    await ask('cut');
    if ((await mill.fleet.storage()).state === 'ok') continue;
    finding = (await diagnose(config)).find(({ check }) => check === 'redis_memory');
  }
  expect(finding).toMatchObject({ level: 'advice', fix: expect.stringContaining('TURNMILL_ARCHIVE') });
  await expect(fill({ ask })).rejects.toMatchObject({ code: 'redis_full' });
  expect((await mill.run(first.runId).details()).messages).toHaveLength(4);

  await addWorker({ ...config, archive: newFolder() });
  await until(async () => expect((await mill.fleet.storage()).state).toBe('ok'));
  expect((await mill.run(first.runId).details()).messages).toHaveLength(4);
});

test('runs that finished before there was an archive all move there, however they ended', async () => {
  const script = ({ prompt }) => (prompt.endsWith('1') ? fault.error(400) : 'A PRIVATE answer');
  const fleet = await startArchiving({}, { script });
  await times(230, (n) => fleet.ask(`PRIVATE ${n}`));
  await addWorker({ ...fleet.config, archive: newFolder() });
  await fleet.settled();
  expect(await fleet.inRedis()).not.toContain('PRIVATE');
  expect(await fleet.mill.runs.list({ limit: 300 })).toHaveLength(230);
});

test('a stub with a tenant takes at most 1.5 kB of Redis, whatever the size of its run', async () => {
  const { server, admin } = await ownRedis(['--appendonly', 'no']);
  const fleet = await startArchiving(await folderPlace(), { config: { redis: server.url, namespace: 'default' } });
  const bytes = async () => {
    const sizes = await Promise.all(
      (await admin.keys('*'))
        .filter((key) => !key.includes(':q:'))
        .map((key) => admin.memory('USAGE', key, 'SAMPLES', 0)),
    );
    return sizes.reduce((sum, size) => sum + size, 0);
  };
  const rows = Array.from({ length: 200 }, (_, n) => ({
    input: n % 50 ? 'Hello' : 'cut',
    context: 'x'.repeat(n ? 3000 : 100_000),
  }));
  const batch = await fleet.mill.submitBatch('agent', rows, { group: 'acme' });
  await batch.wait();
  await fleet.settled();
  expect((await bytes()) / rows.length).toBeLessThanOrEqual(1500);
  expect((await collect(batch.jsonLines())).map((line) => JSON.parse(line).input)).toEqual(
    rows.map(({ context }) => context),
  );
});

test.each(['text', 'block'])('a large %s is cut for the model as it is with no archive', async (form) => {
  const text = Array.from({ length: 60_000 }, (_, n) => n).join(' ');
  const agent = {
    tools: [tool('helper', () => (form === 'text' ? text : [{ type: 'text', text }]))],
    maxTurnResultChars: 30_000,
  };
  const fleets = [await startArchiving(await folderPlace(), { agent }), await startArchiving({}, { agent })];
  await Promise.all(fleets.map(({ ask }) => ask('helper helper')));
  const [archived, plain] = fleets.map(({ model }) =>
    model.requests[1].body.messages.at(-1).content.map(({ content }) => content),
  );
  expect(archived).toEqual(plain);
  expect(await fleets[0].names('results/')).toHaveLength(2);
});

test('no id and no namespace leaves the folder', async () => {
  const place = await folderPlace();
  const { server } = await ownRedis(['--appendonly', 'no']);
  const fleet = await startArchiving(place, { config: { redis: server.url, namespace: '..' } });
  const ids = ['..', '../../x', '/etc/x', 'a\\..\\b', 'Same', 'same', '日'.repeat(256), ' a  b '];
  await Promise.all(ids.map((id) => fleet.ask(id, { id })));
  await (await fleet.mill.submitBatch('agent', ['Hello'], { id: '../ ..' })).wait();
  await fleet.settled();
  expect(readdirSync(join(place.location, '..'))).toEqual(['archive']);
  for (const id of ids) expect((await fleet.mill.run(id).details()).messages[0].content).toBe(id);
});

test.each(['gs://bucket', 's3://', 's3://key:secret@bucket/x', 's3://bucket/../x', '~/archive'])(
  '%s is refused',
  (archive) => {
    expect(() => resolveConfig({ archive })).toThrow(/^Config: archive is neither a folder nor a bucket(?!.*secret)/);
  },
);

test('a deletion of many runs passes over the rows that are being restored, and says so once it has done the rest', async () => {
  const fleet = await startArchiving(await folderPlace());
  const { mill } = fleet;
  await times(110, () => fleet.ask('SECRET'));
  await (await mill.submitBatch('agent', ['Hello'])).wait();
  await fleet.settled();
  await fleet.loseRedis();
  vi.spyOn(Restoring.prototype, 'endBatch').mockRejectedValueOnce(new Error('Killed.'));
  onTestFinished(() => vi.restoreAllMocks());
  await expect(mill.archive.restore()).rejects.toThrow('Killed.');

  const before = new Date(Date.now() + 60_000);
  await expect(mill.runs.delete({ before })).rejects.toMatchObject(failure('conflict', 'is being restored'));
  expect(await mill.runs.list()).toHaveLength(1);
  expect(await fleet.names('runs/')).toHaveLength(1);
  await mill.archive.restore();
  expect(await mill.runs.delete({ before })).toBe(1);
  await fleet.expectSound();
});

test('a batch whose latest object is damaged keeps the one that it was restored from', async () => {
  const place = await folderPlace();
  const fleet = await startArchiving(place);
  await (await fleet.mill.submitBatch('agent', ['Hello'])).wait();
  await fleet.settled();
  await fleet.loseRedis();
  const name = (await fleet.names('batches/')).find((each) => each.includes('/batch.'));
  const later = name.replace(/\d+(?=-\d+\.json\.gz$)/, (time) => Number(time) + 1);
  await place.storage.write(later, Buffer.from('damaged'));

  const restored = { runs: 1, batches: 1, problems: [expect.stringContaining('is damaged')] };
  expect(await fleet.mill.archive.restore()).toEqual(restored);
  await fleet.loseRedis();
  expect(await fleet.mill.archive.restore()).toEqual(restored);
});

test('an object that can be neither written nor erased is not tried again with every other run', async () => {
  const spy = refuseWrites('/refused.');
  vi.spyOn(Archive.prototype, 'remove').mockRejectedValue(new TurnmillError('archive_unavailable', 'Not deleted.'));
  onTestFinished(() => vi.restoreAllMocks());
  const fleet = await startArchiving(await folderPlace(), { config: { recoveryMs: 600_000 } });
  await fleet.ask('Hello', { id: 'refused' });
  for (let count = 1; count <= 5; count++) {
    await fleet.ask('Hello');
    await until(async () => expect(await fleet.names('runs/')).toHaveLength(count));
  }
  expect(spy.mock.calls.filter(([name]) => name.includes('/refused.'))).toHaveLength(2);
  await until(async () => expect((await fleet.mill.fleet.storage()).archive.problem).toContain('Not deleted'));
});

test('the last worker to stop archives what has finished, even if the archive refuses to erase', async () => {
  vi.spyOn(Archive.prototype, 'remove').mockRejectedValue(new TurnmillError('archive_unavailable', 'Not deleted.'));
  onTestFinished(() => vi.restoreAllMocks());
  const fleet = await startArchiving(await folderPlace(), { config: { archiveAfterMs: 3_600_000 } });
  await fleet.mill.run((await fleet.ask('huge')).runId).delete();
  await until(async () => expect((await fleet.mill.fleet.storage()).archive.problem).toContain('Not deleted'));
  await fleet.ask('Hello', { id: 'last' });
  await fleet.worker.close();
  expect((await fleet.names('runs/')).join()).toContain('/last.');
});
