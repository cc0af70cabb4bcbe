import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { attachWatch, type Segment, type WatchCursor } from '../../lib/index.js';
import { openDemo, openForTest, statesOf } from '../support/collect.js';
import { installDriver } from '../support/driver.js';
import { runScript } from '../support/processes.js';

const POWER = { metrics: ['hw.power.instant'] };

/** Drains until `enough` holds for all that was drained. */
async function drainUntil(cursor: WatchCursor, enough: (segments: Segment[]) => boolean) {
  const segments: Segment[] = [];
  await expect.poll(() => segments.push(...cursor.drain()) > 0 && enough(segments)).toBe(true);
  return segments;
}

const of = (segments: Segment[], reader: string) =>
  segments.filter((segment) => segment.reader === reader);
const rowsIn = (segments: Segment[]) => segments.reduce((rows, { count }) => rows + count, 0);
const valuesIn = (segments: Segment[]) => segments.flatMap(({ values }) => [...values]);

test('gives each reader its rows, with values in the order of the series', async () => {
  const set = {
    'power.draw.instant': 123.456,
    '1:power.draw.instant': 50,
    'temperature.gpu': 61,
    'temperature.memory': 'N/A',
  };
  const collector = await openDemo({ gpus: 2, set });
  const before = Date.now();
  const watch = await collector.watch({ metrics: ['hw.temperature', 'hw.power.instant'], hz: 500 });
  const segments = await drainUntil(watch, (all) => rowsIn(of(all, 'gpu1')) >= 20);

  for (const { reader, series, count, lost, times, values } of segments) {
    expect(series.map(({ name, unit }) => `${name} ${unit}`)).toEqual([
      'hw.power.instant W',
      'hw.temperature Cel',
    ]);
    expect([lost, times.length]).toEqual([0, count]);
    expect([...values]).toEqual(
      Array(count)
        .fill([reader === 'gpu0' ? 123.456 : 50, 61])
        .flat(),
    );
  }
  const times = of(segments, 'gpu1').flatMap((segment) => [...segment.times]);
  expect(times).toEqual(times.toSorted((a, b) => a - b));
  expect(times[0]).toBeGreaterThan(before - 5);
  expect(times.at(-1)).toBeLessThan(Date.now() + 5);
  // Never faster than asked for.
  expect(times.length).toBeLessThanOrEqual((Date.now() - before) / 2 + 3);
});

test('samples while JavaScript is blocked, at 10 kHz too', async () => {
  const collector = await openDemo({ gpus: 1 });
  const watch = await collector.watch({ ...POWER, hz: 10_000, seconds: 60 });
  let rows = 0;
  for (const end = Date.now() + 30_000; rows < 2000 && Date.now() < end; )
    rows += rowsIn(watch.drain());
  expect(rows).toBeGreaterThanOrEqual(2000);
  expect(watch.rates()).toMatchObject([{ reader: 'gpu0', targetHz: 10_000 }]);
});

test('makes only the calls that its metrics need, and none once closed', async () => {
  const driver = await installDriver({ gpus: 1 });
  const collector = await driver.open();
  await sleep(500);
  driver.takeCalls();

  const watch = await collector.watch({
    metrics: ['hw.power.instant', 'hw.energy', 'hw.gpu.idle'],
    hz: 200,
  });
  const segments = await drainUntil(watch, (all) => rowsIn(all) >= 10);
  await watch.close();
  await sleep(200);
  const calls = driver.takeCalls();
  expect(new Set(calls)).toEqual(
    new Set(['0 nvmlDeviceGetFieldValues', '0 nvmlDeviceGetUtilizationRates']),
  );
  // The two fields share a call. The read in flight at the close has no row.
  expect(calls.length / 2 - rowsIn([...segments, ...watch.drain()])).toBeOneOf([0, 1]);

  await sleep(300);
  expect(driver.takeCalls()).toEqual([]);
});

test('counts the rows that were overwritten unread', async () => {
  const collector = await openDemo({ gpus: 1 });
  const watch = await collector.watch({ metrics: ['hw.gpu.nvlink.io'], hz: 2000, seconds: 0.05 });
  const reads = () =>
    watch.rates().map(({ hz, targetHz, missed }) => ({ share: hz / targetHz, missed }))[0];
  const late = () => attachWatch(watch.share()).drain()[0]?.lost ?? 0;
  await expect.poll(late).toBeGreaterThan(100);
  await watch.close();

  const [segment, ...more] = watch.drain();
  expect(more).toEqual([]);
  expect(segment.count).toBeGreaterThanOrEqual(100);
  const written = segment.count + segment.lost;
  expect(written / (written + reads().missed)).toBeCloseTo(reads().share, 9);
});

test('reports the rate that a slow reader achieves, and the limit of a costly one', async () => {
  const collector = await openForTest({
    replay: { demo: true, gpus: 1, faults: [{ call: 'nvmlDeviceGetPowerUsage', delayMs: 50 }] },
  });
  const watch = await collector.watch({ metrics: ['hw.power', 'system.process.count'], hz: 1000 });
  await drainUntil(watch, (all) => rowsIn(of(all, 'gpu0')) >= 5);
  const [gpu, processes] = watch.rates();
  expect(gpu.hz).toBeGreaterThan(0);
  expect(gpu.hz).toBeLessThanOrEqual(20.5);
  expect(gpu.missed).toBeGreaterThan(200);
  expect(processes).toMatchObject({ reader: 'processes', targetHz: 1 });
});

test('a stuck GPU is withdrawn while the others go on, and rejoins when it returns', async () => {
  const driver = await installDriver({ gpus: 2, set: { 'power.draw.instant': 100 } });
  const collector = await driver.open({ timeoutMs: 300 });
  const watch = await collector.watch({ ...POWER, hz: 200 });

  await driver.play({
    gpus: 2,
    set: { 'power.draw.instant': 100 },
    faults: [{ gpu: 0, hang: true }],
  });
  await drainUntil(watch, (all) => valuesIn(of(all, 'gpu0')).some(Number.isNaN));
  const during = await drainUntil(watch, (all) => rowsIn(of(all, 'gpu1')) >= 20);
  expect(of(during, 'gpu0')).toEqual([]);

  await driver.play({ gpus: 2, set: { 'power.draw.instant': 200 } });
  const after = await drainUntil(watch, (all) => rowsIn(of(all, 'gpu0')) > 0);
  expect(valuesIn(of(after, 'gpu0'))[0]).toBe(200);
});

test('a GPU that was lost at the start joins a running watch, though nobody reads', async () => {
  const driver = await installDriver({ gpus: 2, faults: [{ gpu: 1, error: 15 }] });
  const collector = await driver.open({ retryIntervalMs: 30 });
  const watch = await collector.watch(POWER);
  await driver.play({ gpus: 3 });
  await drainUntil(watch, (all) => ['gpu1', 'gpu2'].every((reader) => rowsIn(of(all, reader)) > 0));
});

test('a read gets its turn beside a watch that saturates the reader', async () => {
  const collector = await openDemo({ gpus: 2, latencyMs: 1 }, { timeoutMs: 20_000 });
  await collector.watch({ ...POWER, hz: 10_000 });
  expect(statesOf(await collector.read())).toEqual(['ok', 'ok']);
});

test('goes on across release and resume', async () => {
  const collector = await openDemo({ gpus: 1 });
  const watch = await collector.watch(POWER);
  await collector.release();
  watch.drain();
  await sleep(50);
  expect(watch.drain()).toEqual([]);
  await collector.resume();
  expect((await drainUntil(watch, (all) => rowsIn(all) > 0))[0].lost).toBe(0);
});

test('a worker thread reads with a cursor of its own', async () => {
  const { stdout, stderr } = await runScript(`
    import { once } from 'node:events';
    import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
    const timesIn = (cursor) => cursor.drain().flatMap(({ times }) => [...times]);
    if (isMainThread) {
      const collector = await gpuNative.open({ replay: { demo: true, gpus: 1 } });
      const watch = await collector.watch({ metrics: ['hw.power'], hz: 1000, seconds: 60 });
      const [theirs] = await once(new Worker(new URL(import.meta.url), { workerData: watch.share() }), 'message');
      console.log(JSON.stringify({ theirs, ours: timesIn(watch) }));
    } else {
      const cursor = gpuNative.attachWatch(workerData);
      const times = [];
      while (times.length < 200) times.push(...timesIn(cursor));
      parentPort.postMessage(times);
    }`);
  expect(stderr).toBe('');
  const { theirs, ours } = JSON.parse(stdout);
  expect(theirs.length).toBeGreaterThanOrEqual(200);
  expect(ours.slice(0, theirs.length)).toEqual(theirs);
});

describe('refuses', () => {
  test.for([
    [
      { metrics: ['hw.pwer'] },
      'METRIC_UNAVAILABLE',
      /"hw.pwer": there is no such metric; did you mean "hw.power"/,
    ],
    [
      { metrics: ['hw.power', 'hw.fan.speed'] },
      'METRIC_UNAVAILABLE',
      /"hw.fan.speed": not supported by this GPU/,
    ],
    [
      { metrics: ['system.uptime'] },
      'METRIC_UNAVAILABLE',
      /"system.uptime": host_metrics is disabled: switched off/,
    ],
    [{ metrics: ['gpu_native.readers.stuck'] }, 'METRIC_UNAVAILABLE', /only in snapshots/],
    [
      { ...POWER, hz: 10_000, seconds: 86_400 },
      'WATCH_TOO_LARGE',
      /needs \d+ bytes, and the limit is 536870912/,
    ],
    [
      { ...POWER, hz: 10_001 },
      'INVALID_OPTION',
      /hz must be a number from 0.001 to 10000, not 10001/,
    ],
    [{ ...POWER, hz: Number.NaN }, 'INVALID_OPTION', /hz must be .* not NaN/],
    [{ ...POWER, rate: 5 }, 'INVALID_OPTION', /no option "rate"/],
    [{ metrics: [] }, 'INVALID_OPTION', /at least one/],
    [{ metrics: 'hw.power' }, 'INVALID_OPTION', /metrics must be a list/],
    [undefined, 'INVALID_OPTION', /object of options/],
  ])('%j', async ([options, code, message]) => {
    const collector = await openDemo({ gpus: 1, set: { 'fan.rpm': 'N/A' } });
    await expect(collector.watch(options)).rejects.toMatchObject({
      code: `ERR_GPU_NATIVE_${code}`,
      message: expect.stringMatching(message),
    });
  });
});
