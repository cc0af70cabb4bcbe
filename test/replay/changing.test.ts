import { renameSync, rmSync, writeFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { openDemo, openForTest, statesOf, valueIn, valuesOf } from '../support/collect.js';
import { scratchFile } from '../support/files.js';

describe('setRange', () => {
  const setRange = { 'power.draw': '100:200' };

  test('gives values all over the range, and none outside it', async () => {
    const collector = await openDemo({ gpus: 1, setRange, refreshMs: 1 });
    const watch = await collector.watch({ metrics: ['hw.power'], hz: 1000 });
    const seen = new Set<number>();
    const count = () => {
      for (const { values } of watch.drain()) for (const value of values) seen.add(value);
      return seen.size;
    };
    await expect.poll(count).toBeGreaterThan(200);
    const tens = new Set([...seen].map((watts) => Math.floor(watts / 10)));
    expect(tens).toEqual(new Set([10, 11, 12, 13, 14, 15, 16, 17, 18, 19]));
  });

  test('is the same for one seed, and differs by seed and by GPU', async () => {
    const first = async (seed?: number) =>
      valuesOf(await (await openDemo({ setRange, seed, refreshMs: 1e7 })).read(), 'hw.power');
    expect(await first(1)).toEqual(await first(1));
    expect(await first(1)).not.toEqual(await first(2));
    expect(await first()).not.toEqual(await first());
    expect(new Set(await first(1)).size).toBe(8);
  });

  test.for([
    [{ 'power.draw': '200:100' }, /MIN:MAX/],
    [{ 'power.draw': '100' }, /MIN:MAX/],
    [{ energy: '1:2' }, /cannot vary energy/],
    [{ 'power.drew': '1:2' }, /did you mean "power.draw"/],
  ])('refuses %j', async ([range, cause]) => {
    await expect(openDemo({ setRange: range })).rejects.toThrow(cause);
  });
});

describe('a live file', () => {
  const watts = (value: number) => `demo: true\ngpus: 2\nset:\n  power.draw: ${value}\n`;

  async function follow(text: string, replay = {}) {
    const live = scratchFile('live.yaml', text);
    const collector = await openForTest({ hostMetrics: false, replay: { live, ...replay } });
    const warnings: string[] = [];
    collector.on('event', ({ type, severity, message }) => {
      if (type === 'replay' && severity === 'warning') warnings.push(message);
    });
    const powers = async () => valuesOf(await collector.read(), 'hw.power');
    return { live, collector, warnings, powers };
  }

  test('applies edits, written in place or by a rename, and energy carries on', async () => {
    const { live, collector, powers } = await follow(watts(500));
    const energy = async () => valueIn(await collector.read(), 'hw.energy', { 'gpu.index': 0 });
    await sleep(500);
    const before = await energy();
    writeFileSync(live, watts(1));
    await expect.poll(powers).toEqual([1, 1]);
    expect(await energy()).toBeGreaterThanOrEqual(before);
    writeFileSync(`${live}.new`, watts(2));
    renameSync(`${live}.new`, live);
    await expect.poll(powers).toEqual([2, 2]);
  });

  test('loses, restores and adds GPUs', async () => {
    const { live, collector } = await follow(watts(100));
    const states = async () => statesOf(await collector.read());
    writeFileSync(live, `${watts(100)}faults:\n  - { gpu: 1, error: 15 }\n`);
    await expect.poll(states).toEqual(['ok', 'failed']);
    writeFileSync(live, 'demo: true\ngpus: 3\n');
    await expect.poll(states).toEqual(['ok', 'ok', 'ok']);
  });

  test('reports an XID once, whatever is edited later', async () => {
    const { live, collector, powers } = await follow(watts(100));
    const xid = 'faults:\n  - { gpu: 0, xid: 79 }\n';
    const xids = async () => valuesOf(await collector.read(), 'hw.errors', { 'hw.gpu.xid': 79 });
    writeFileSync(live, watts(100) + xid);
    await expect.poll(xids).toEqual([1]);
    writeFileSync(live, watts(200) + xid);
    await expect.poll(powers).toEqual([200, 200]);
    await sleep(600);
    expect(await xids()).toEqual([1]);
  });

  test('keeps playing through a bad edit and a deletion, and says so', async () => {
    const { live, warnings, powers } = await follow(watts(100));
    writeFileSync(live, watts(100).replace('draw', 'drew'));
    await expect.poll(() => warnings.at(-1)).toMatch(/ignored.*no field "power.drew"/);
    rmSync(live);
    await expect.poll(() => warnings.at(-1)).toMatch(/no such file/);
    expect(await powers()).toEqual([100, 100]);
    writeFileSync(live, watts(300));
    await expect.poll(powers).toEqual([300, 300]);
  });

  test('adds to the options that were given', async () => {
    const given = { demo: true, gpus: 2, set: { '0:power.draw': 10 } };
    const { powers } = await follow('set:\n  "1:power.draw": 20\n', given);
    expect(await powers()).toEqual([10, 20]);
  });

  test('is refused at the start if it is bad', async () => {
    await expect(follow('gpus: 2\n')).rejects.toThrow(/does not say what to play/);
    await expect(follow('demo: [')).rejects.toMatchObject({
      code: 'ERR_GPU_NATIVE_INVALID_CONFIG',
    });
  });
});
