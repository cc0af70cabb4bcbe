import { copyFileSync, mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { probe } from '../../lib/index.js';
import {
  featureOf,
  openDemo,
  openForTest,
  pointsOf,
  statesOf,
  valueIn,
  valuesOf,
} from '../support/collect.js';
import { installDriver } from '../support/driver.js';
import { scratch, scratchFile, writeTree } from '../support/files.js';
import { cli, laneCount } from '../support/processes.js';

const uuid = (index: number) => `GPU-de300000-0000-4000-8000-00000000000${index}`;
const statesIn = (collector) => async () => statesOf(await collector.read());
const namesOn = (snapshot, index: number) => [
  ...new Set(
    snapshot
      .points()
      .filter(({ attributes }) => attributes['gpu.index'] === index)
      .map(({ name }) => name),
  ),
];
const kernelList = (driver, ...addresses: string[]) =>
  writeTree(
    driver.folder,
    Object.fromEntries(
      addresses.map((address) => [`proc/driver/nvidia/gpus/${address}/information`, '']),
    ),
  );

test.for([15, 999])('a handle lookup that returns %i costs only its GPU', async (error) => {
  const collector = await openDemo({
    gpus: 4,
    faults: [{ gpu: 2, call: 'nvmlDeviceGetHandleByIndex_v2', error }],
  });
  const snapshot = await collector.read();
  expect(statesOf(snapshot)).toEqual(['ok', 'ok', 'failed', 'ok']);
  expect(valuesOf(snapshot, 'hw.power')).toHaveLength(3);
  expect(namesOn(snapshot, 2)).toEqual(['hw.status']);
  expect(featureOf(collector, 'nvml')).toMatchObject({
    state: 'degraded',
    reason: expect.stringMatching(`^gpu2: .*error ${error}`),
  });
});

test("a GPU that never answered goes by its address in the kernel's list", async () => {
  const driver = await installDriver({ gpus: 2, faults: [{ gpu: 1, error: 15 }] });
  kernelList(driver, '0000:18:00.0', '0000:2a:00.0');
  expect((await probe(driver.options)).devices).toMatchObject([
    { id: uuid(0) },
    { id: '0000:2a:00.0', status: 'failed', name: null },
  ]);
});

test.for([15, 999])(
  'a GPU whose every call returns %i keeps its identity, loses its values and comes back',
  async (error) => {
    const driver = await installDriver({ gpus: 2 });
    const collector = await driver.open({ retryIntervalMs: 20 });
    const events = [];
    collector.on('event', (event) => events.push(event));

    await driver.play({ gpus: 2, faults: [{ gpu: 1, error }] });
    const snapshot = await collector.read();
    expect(namesOn(snapshot, 1)).toEqual(['hw.status']);
    expect(valueIn(snapshot, 'hw.status', { 'hw.id': uuid(1), 'hw.state': 'failed' })).toBe(1);

    await sleep(200);
    await driver.play({ gpus: 2 });
    await expect.poll(statesIn(collector)).toEqual(['ok', 'ok']);
    await expect
      .poll(() =>
        events.map(({ type, severity, attributes }) => [type, severity, attributes.state]),
      )
      .toEqual([
        ['feature', 'warning', 'degraded'],
        ['feature', 'info', 'active'],
      ]);
    // NVML might not have started again beside a broken GPU.
    expect(driver.takeCalls()).not.toContain('- nvmlShutdown');
  },
);

test('one call that fails costs only its values, and the old ones are withdrawn', async () => {
  const driver = await installDriver({ gpus: 1 });
  const collector = await driver.open();
  await driver.play({ gpus: 1, faults: [{ call: 'nvmlDeviceGetClockInfo', error: 999 }] });
  const snapshot = await collector.read();
  expect([
    valuesOf(snapshot, 'hw.gpu.speed').length,
    valuesOf(snapshot, 'hw.power').length,
    statesOf(snapshot),
  ]).toEqual([0, 1, ['ok']]);
});

test('a GPU that needs a reset is failed, and keeps the values that it still gives', async () => {
  const snapshot = await (
    await openDemo({ gpus: 1, faults: [{ call: 'nvmlDeviceGetClockInfo', error: 16 }] })
  ).read();
  expect([statesOf(snapshot), valuesOf(snapshot, 'hw.power').length]).toEqual([['failed'], 1]);
});

test('a GPU that fails most calls is failed, and one whose throttling is unreadable is degraded', async () => {
  const driver = await installDriver({ gpus: 2 });
  const collector = await driver.open();
  const failing = (gpu: number, ...calls: string[]) =>
    calls.map((call) => ({ gpu, call: `nvmlDeviceGet${call}`, error: 999 }));
  await driver.play({
    gpus: 2,
    faults: [...failing(0, 'FieldValues', 'ClockInfo'), ...failing(1, 'CurrentClocksEventReasons')],
  });
  const snapshot = await collector.read();
  expect([statesOf(snapshot), valuesOf(snapshot, 'hw.power').length]).toEqual([
    ['failed', 'degraded'],
    2,
  ]);
  expect(featureOf(collector, 'nvml').reason).toMatch(/^gpu0: a reading failed: .*error 999/);
});

test('a read with little patience does not fail a healthy GPU', async () => {
  const collector = await openDemo({ gpus: 1, latencyMs: 5 }, { timeoutMs: 20_000 });
  expect(statesOf(await collector.read({ timeoutMs: 10 }))).toEqual([]);
  expect(statesOf(await collector.read())).toEqual(['ok']);
});

test('callers of one read each have their own patience', async () => {
  const driver = await installDriver({ gpus: 1 });
  const collector = await driver.open({ timeoutMs: 600_000 });
  await driver.play({ gpus: 1, faults: [{ call: 'nvmlDeviceGetPowerUsage', hang: true }] });
  const patient = collector.read();
  expect(statesOf(await collector.read({ timeoutMs: 50 }))).toEqual([]);
  await driver.play({ gpus: 1 });
  expect(statesOf(await patient)).toEqual(['ok']);
});

test('a lost GPU stays failed while NVML restarts', async () => {
  const driver = await installDriver({ gpus: 1 });
  const collector = await driver.open({ retryIntervalMs: 50 });
  await driver.play({ gpus: 1, faults: [{ error: 15 }, { call: 'nvmlInit_v2', delayMs: 200 }] });
  const seen = new Set();
  for (let i = 0; i < 30; i++, await sleep(20)) seen.add(statesOf(await collector.read()).join());
  expect(seen).toEqual(new Set(['failed']));
  expect(driver.takeCalls()).toContain('- nvmlShutdown');
});

test('XID counts and identities outlast a release, also of a GPU that does not come back', async () => {
  const driver = await installDriver({ gpus: 2, faults: [{ gpu: 1, xid: 79 }] });
  const collector = await driver.open();
  const xids = async () =>
    valuesOf(await collector.read(), 'hw.errors', { 'hw.id': uuid(1), 'hw.gpu.xid': 79 });
  await expect.poll(xids).toEqual([1]);
  await collector.release();
  await driver.play({ gpus: 1 });
  await collector.resume();
  expect([await xids(), statesOf(await collector.read())]).toEqual([[1], ['ok', 'failed']]);
});

describe('PCIe traffic is not made up from an old rate', () => {
  const machine = { gpus: 2, set: { 'pcie.rx': 2 ** 20, 'pcie.rx.total': 'N/A' } };
  const received = async (collector) =>
    valueIn(await collector.read(), 'hw.gpu.io', {
      'hw.id': uuid(0),
      'network.io.direction': 'receive',
    });

  test('for the time that a GPU was lost', async () => {
    const driver = await installDriver(machine);
    const collector = await driver.open({ retryIntervalMs: 20 });
    const before = await received(collector);
    await driver.play({ ...machine, faults: [{ gpu: 0, error: 15 }] });
    expect(await received(collector)).toBeUndefined();
    await sleep(1500);
    await driver.play(machine);
    let after: number;
    await expect.poll(async () => (after = await received(collector))).toBeDefined();
    expect(after - before).toBeLessThan(2 ** 30);
  });

  test('while the rate cannot be sampled', async () => {
    const driver = await installDriver(machine);
    const collector = await driver.open();
    await driver.play({
      ...machine,
      faults: [{ call: 'nvmlDeviceGetPcieThroughput', hang: true }],
    });
    await expect.poll(() => received(collector)).toBeUndefined();
    await driver.play(machine);
    await expect.poll(() => received(collector)).toBeDefined();
  });
});

describe('a call that never returns', () => {
  test('in the poll for XIDs degrades the feature', async () => {
    const collector = await openDemo(
      { gpus: 1, faults: [{ call: 'nvmlEventSetWait_v2', hang: true }] },
      { openTimeoutMs: 1000, retryIntervalMs: 50 },
    );
    await expect
      .poll(() => featureOf(collector, 'nvml').reason)
      .toBe('gpu0/xid: a call has not returned');
  });

  test('costs only its GPU, piles up no thread or call, and is made good when it does return', async () => {
    const driver = await installDriver({ gpus: 3 });
    const collector = await driver.open({ hostMetrics: true, hostProc: '/proc', timeoutMs: 500 });
    await driver.play({
      gpus: 3,
      faults: [{ gpu: 1, call: 'nvmlDeviceGetPowerUsage', hang: true }],
    });
    driver.takeCalls();

    const lanes = laneCount();
    for (let i = 0; i < 60; i++) {
      const snapshot = await collector.read(i > 0 ? { timeoutMs: 600_000 } : {});
      expect(statesOf(snapshot)).toEqual(['ok', 'failed', 'ok']);
      expect(valuesOf(snapshot, 'hw.power', { 'hw.id': uuid(1) })).toEqual([]);
      expect(valuesOf(snapshot, 'system.uptime')).toHaveLength(1);
      expect(valueIn(snapshot, 'gpu_native.readers.stuck')).toBe(1);
    }
    expect(driver.takeCalls().filter((call) => call === '1 nvmlDeviceGetPowerUsage')).toHaveLength(
      1,
    );
    // At most one for each of the readers, which are fewer than the reads.
    expect(laneCount() - lanes).toBeLessThan(30);

    await driver.play({ gpus: 3 });
    await expect.poll(statesIn(collector)).toEqual(['ok', 'ok', 'ok']);
  });

  test.for([
    ['nvmlDeviceGetHandleByIndex_v2', 'unidentified-nvidia-0'],
    ['nvmlDeviceGetFieldValues', uuid(0)],
  ])('in the first %s does not hold up the other GPUs', async ([call, id]) => {
    const collector = await openDemo(
      { gpus: 3, faults: [{ gpu: 0, call, hang: true }] },
      { openTimeoutMs: 1500 },
    );
    const snapshot = await collector.read();
    expect(statesOf(snapshot)).toEqual(['failed', 'ok', 'ok']);
    expect(valueIn(snapshot, 'hw.status', { 'hw.id': id, 'hw.state': 'failed' })).toBe(1);
  });

  test('in init leaves the host working, and the GPUs join when it returns', async () => {
    const driver = await installDriver({ gpus: 1, faults: [{ call: 'nvmlInit_v2', hang: true }] });
    const collector = await driver.open({
      hostMetrics: true,
      hostProc: '/proc',
      openTimeoutMs: 1000,
    });
    expect(featureOf(collector, 'nvml')).toMatchObject({
      state: 'unavailable',
      reason: 'it has not finished opening',
    });
    expect(valuesOf(await collector.read({ timeoutMs: 600_000 }), 'system.uptime')).toHaveLength(1);
    await driver.play({ gpus: 1 });
    await expect.poll(statesIn(collector)).toEqual(['ok']);
  });
});

test('a slow init is waited for when opening, though it is longer than a read may take', async () => {
  const collector = await openDemo({ gpus: 1, faults: [{ call: 'nvmlInit_v2', delayMs: 1500 }] });
  expect(featureOf(collector, 'nvml').state).toBe('active');
});

test('no read waits for the PCIe throughput', async () => {
  const driver = await installDriver({ gpus: 2, set: { 'pcie.tx.total': 'N/A' } });
  const collector = await driver.open({ timeoutMs: 600_000 });
  await driver.play({
    gpus: 2,
    set: { 'pcie.tx.total': 'N/A' },
    faults: [{ call: 'nvmlDeviceGetPcieThroughput', hang: true }],
  });
  driver.takeCalls();
  await expect
    .poll(async () => (await collector.read()) && driver.takeCalls())
    .toContain('0 nvmlDeviceGetPcieThroughput');
  const snapshot = await collector.read();
  expect([statesOf(snapshot), valuesOf(snapshot, 'hw.gpu.io').length]).toEqual([['ok', 'ok'], 4]);
  await driver.play({ gpus: 2 });
});

test.for([
  [18, /different versions/, /reboot/],
  [9, /driver is not loaded/, /modprobe/],
  [999, /error 999/, /dmesg/],
  [4, /no permission/, /\/dev\/nvidiactl/],
])(
  'an init that returns %i is unavailable, with cause and cure, and is tried again',
  async ([error, reason, hint]) => {
    const driver = await installDriver({ gpus: 1, faults: [{ call: 'nvmlInit_v2', error }] });
    const collector = await driver.open({
      hostMetrics: true,
      hostProc: '/proc',
      retryIntervalMs: 20,
    });
    const events = [];
    collector.on('event', ({ message }) => events.push(message));
    expect(featureOf(collector, 'nvml')).toMatchObject({
      state: 'unavailable',
      reason: expect.stringMatching(reason),
      hint: expect.stringMatching(hint),
    });
    expect(valuesOf(await collector.read(), 'system.uptime')).toHaveLength(1);
    await sleep(150);
    expect(events).toEqual([]);

    await driver.play({ gpus: 1 });
    await expect.poll(statesIn(collector)).toEqual(['ok']);
    await expect.poll(() => events).toEqual(['nvml is active', 'vendor_metrics is active']);
  },
);

describe('the library', () => {
  const gpusSeen = async (env) =>
    JSON.parse((await cli(['probe', '--json'], env)).stdout).devices.map(({ id }) => id);

  test("is found as libnvidia-ml.so.1 on the loader's path", async () => {
    const driver = await installDriver({ gpus: 2 });
    expect(await gpusSeen({ LD_LIBRARY_PATH: driver.folder })).toEqual([uuid(0), uuid(1)]);
  });

  test("is found in the GPU Operator's folder of the host, but never by its bare name", async ({
    skip,
  }) => {
    if ((await gpusSeen({})).length > 0) skip('this machine has a driver, which is found first');
    const driver = await installDriver({ gpus: 1 });
    const hostRoot = scratch();
    const folder = join(hostRoot, 'run/nvidia/driver/usr/lib64');
    mkdirSync(folder, { recursive: true });
    const install = (name: string) => {
      for (const suffix of ['', '.scenario'])
        copyFileSync(driver.library + suffix, join(folder, name + suffix));
    };
    install('libnvidia-ml.so');
    expect(await gpusSeen({ HOST_ROOT: hostRoot, LD_LIBRARY_PATH: folder })).toEqual([]);
    install('libnvidia-ml.so.1');
    expect(await gpusSeen({ HOST_ROOT: hostRoot })).toEqual([uuid(0)]);
  });

  test('is unavailable if it is no library, or lacks init', async () => {
    const broken = await openForTest({ nvmlLibrary: scratchFile('libnvidia-ml.so.1', 'text') });
    expect(featureOf(broken, 'nvml')).toMatchObject({
      state: 'unavailable',
      reason: expect.stringContaining('libnvidia-ml.so.1'),
    });
    const foreign = await (await installDriver({}, ['nvmlInit_v2'])).open();
    expect(featureOf(foreign, 'nvml')).toMatchObject({
      state: 'unavailable',
      hint: expect.stringContaining("not NVIDIA's"),
    });
  });
});

test('on a vGPU or unified memory the device stays, and probe has the reason for what is absent', async () => {
  const set = {
    'temperature.gpu': 'N/A',
    'temperature.memory': 'N/A',
    'memory.total': 'N/A',
    'clocks_event_reasons.active': 'N/A',
  };
  const [device] = (await probe({ replay: { demo: true, gpus: 1, set } })).devices;
  expect(device.status).toBe('ok');
  expect(device.supported).toContain('hw.power');
  for (const metric of [
    'hw.temperature',
    'hw.gpu.memory.usage',
    'hw.gpu.memory.limit',
    'hw.gpu.memory.utilization',
  ]) {
    expect(device.unsupported[metric]).toMatch(/not supported .*error 3/);
  }
});

test('what was unsupported is tried again later', async () => {
  const driver = await installDriver({ gpus: 1, set: { 'utilization.gpu': 'N/A' } });
  const collector = await driver.open({ retryIntervalMs: 20 });
  expect(valuesOf(await collector.read(), 'hw.gpu.idle')).toEqual([]);
  await driver.play({ gpus: 1, set: { 'utilization.gpu': 25 } });
  await expect.poll(async () => valuesOf(await collector.read(), 'hw.gpu.idle')).toEqual([0.75]);
});

describe('the set of GPUs', () => {
  test('grows from none', async () => {
    const driver = await installDriver({ gpus: 0 });
    const collector = await driver.open({ retryIntervalMs: 20 });
    expect(featureOf(collector, 'nvml')).toMatchObject({
      state: 'unavailable',
      reason: expect.stringContaining('no GPU'),
    });
    await driver.play({ gpus: 2 });
    await expect.poll(statesIn(collector)).toEqual(['ok', 'ok']);
  });

  test("is listed anew, for every collector, when the kernel's list changes", async () => {
    const driver = await installDriver({ gpus: 1 });
    kernelList(driver, '0000:18:00.0');
    const [eager, idle] = [await driver.open({ retryIntervalMs: 20 }), await driver.open()];
    await driver.play({ gpus: 2 });
    kernelList(driver, '0000:2a:00.0');
    const calls = [];
    await expect
      .poll(() => calls.push(...driver.takeCalls().filter((call) => /Init|Shutdown/.test(call))))
      .toBe(3);
    expect(calls).toEqual(['- nvmlInit_v2', '- nvmlShutdown', '- nvmlInit_v2']);
    await expect.poll(statesIn(eager)).toEqual(['ok', 'ok']);
    expect(statesOf(await idle.read())).toEqual(['ok']);
  });

  test('keeps a vanished GPU as failed, and follows the others by UUID when indexes shift', async () => {
    const driver = await installDriver({ gpus: 2, set: { '1:power.draw': 222 } });
    const collector = await driver.open({ retryIntervalMs: 20 });
    await driver.play({ gpus: 1, set: { uuid: uuid(1), 'power.draw': 222 } });
    kernelList(driver, '0000:2a:00.0');
    const states = async () =>
      pointsOf(await collector.read(), 'hw.status')
        .filter(({ value }) => value)
        .map(({ attributes }) => `${attributes['hw.id']} ${attributes['hw.state']}`)
        .sort();
    await expect.poll(states).toEqual([`${uuid(0)} failed`, `${uuid(1)} ok`]);
    expect(pointsOf(await collector.read(), 'hw.power')).toMatchObject([
      { value: 222, attributes: { 'hw.id': uuid(1), 'gpu.index': 0 } },
    ]);
  });

  test('is failed while the driver is unloaded, and back once it is loaded again', async () => {
    const driver = await installDriver({ gpus: 2 });
    const collector = await driver.open({ retryIntervalMs: 20 });
    await driver.play({ gpus: 2, faults: [{ error: 9 }, { call: 'nvmlInit_v2', error: 9 }] });
    await expect
      .poll(async () => (await collector.read()) && featureOf(collector, 'nvml').state)
      .toBe('unavailable');
    await expect.poll(statesIn(collector)).toEqual(['failed', 'failed']);
    await driver.play({ gpus: 2, faults: [{ gpu: 1, xid: 48 }] });
    await expect.poll(statesIn(collector)).toEqual(['ok', 'ok']);
    await expect
      .poll(async () => valuesOf(await collector.read(), 'hw.errors', { 'hw.gpu.xid': 48 }))
      .toEqual([1]);
  });
});

describe('XIDs', () => {
  test('31, 31, 62 and 45 are events, and counts with their last times', async () => {
    const faults = [31, 31, 62, 45].map((xid, i) => ({ gpu: 1, xid, afterMs: i < 3 ? 0 : 900 }));
    const opened = Date.now();
    const collector = await openDemo({ gpus: 2, faults });
    const events = [];
    collector.on('event', (event) => events.push(event));
    await expect
      .poll(() => events.map(({ attributes }) => attributes['hw.gpu.xid']))
      .toEqual([31, 31, 62, 45]);
    expect(events[3]).toMatchObject({
      type: 'xid',
      severity: 'error',
      message: `XID 45 on GPU 1 (${uuid(1)})`,
    });
    expect(events[3].time).toBeGreaterThanOrEqual(opened + 895);

    await sleep(600);
    const snapshot = await collector.read();
    for (const [xid, count, event] of [
      [31, 2, events[1]],
      [62, 1, events[2]],
      [45, 1, events[3]],
    ]) {
      const where = { 'hw.id': uuid(1), 'hw.gpu.xid': xid };
      expect(valueIn(snapshot, 'hw.errors', { ...where, 'error.type': 'xid' })).toBe(count);
      expect(
        Math.abs(valueIn(snapshot, 'hw.gpu.xid.last_seen', where) * 1000 - event.time),
      ).toBeLessThan(250);
    }
    expect(valuesOf(snapshot, 'hw.gpu.xid.last_seen')).toHaveLength(3);
    expect(pointsOf(snapshot, 'hw.errors', { 'hw.gpu.xid': 45 })[0].startTime).toBeGreaterThan(
      opened - 5,
    );
  });

  test('arrive and stay counted when their GPU is lost', async () => {
    const driver = await installDriver({ gpus: 2 });
    const collector = await driver.open();
    const calls = [];
    await expect
      .poll(() => calls.push(...driver.takeCalls()) && calls)
      .toContain('0 nvmlDeviceRegisterEvents');
    await driver.play({ gpus: 2, faults: [{ gpu: 0, error: 15 }] });
    expect(statesOf(await collector.read())).toEqual(['failed', 'ok']);
    await driver.play({
      gpus: 2,
      faults: [
        { gpu: 0, error: 15 },
        { gpu: 0, xid: 79 },
      ],
    });
    await expect
      .poll(async () => valuesOf(await collector.read(), 'hw.errors', { 'hw.id': uuid(0) }))
      .toEqual([1]);
  });
});

describe('a suspended GPU', () => {
  const setPower = (driver, address: string, status: string) =>
    writeTree(driver.folder, {
      [`sys/bus/pci/devices/${address}/power/runtime_status`]: `${status}\n`,
    });

  test('is not woken, by a read or a watch, and is read once it is awake', async () => {
    const driver = await installDriver({ gpus: 2 });
    kernelList(driver, '0000:18:00.0', '0000:2a:00.0');
    setPower(driver, '0000:2a:00.0', 'suspended');
    const collector = await driver.open({ retryIntervalMs: 20 });
    await collector.watch({ metrics: ['hw.power', 'hw.status'] });
    await sleep(400);
    expect(namesOn(await collector.read(), 1)).toEqual([]);
    expect(featureOf(collector, 'nvml').reason).toContain('gpu1: suspended');
    expect(driver.takeCalls().filter((call) => call.startsWith('1 '))).toEqual([]);

    setPower(driver, '0000:2a:00.0', 'active');
    await expect.poll(statesIn(collector)).toEqual(['ok', 'ok']);
    setPower(driver, '0000:2a:00.0', 'suspended');
    await expect.poll(statesIn(collector)).toEqual(['ok']);
  });

  test('is not woken by starting NVML, if it is the only one', async () => {
    const driver = await installDriver({ gpus: 1 });
    kernelList(driver, '0000:18:00.0');
    setPower(driver, '0000:18:00.0', 'suspended');
    const collector = await driver.open({ retryIntervalMs: 20 });
    expect(featureOf(collector, 'nvml')).toMatchObject({
      state: 'unavailable',
      reason: expect.stringContaining('suspended'),
    });
    expect(driver.takeCalls()).toEqual([]);
    setPower(driver, '0000:18:00.0', 'active');
    await expect.poll(statesIn(collector)).toEqual(['ok']);
  });
});
