import { execFileSync, spawn } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync } from 'node:fs';
import { cpus, totalmem, uptime } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, onTestFinished, test } from 'vitest';
import { featureOf, openForTest, pointsOf, valueIn, valuesOf } from '../support/collect.js';
import { dataFolder, scratch, writeTree } from '../support/files.js';
import { cliPath, compileLibrary, run, runScript } from '../support/processes.js';

const TREE = {
  'proc/stat':
    'cpu  30 0 10 160 0 0 0 0 0 0\ncpu0 10 0 5 85 0 0 0 0 0 0\ncpu1 20 0 5 75 0 0 0 0 0 0\nintr 1 2\n',
  'proc/uptime': '1234.56 99.00\n',
  'proc/meminfo':
    'MemTotal: 1000 kB\nMemFree: 300 kB\nBuffers: 50 kB\nCached: 200 kB\nSwapCached: 7 kB\nSwapTotal: 0 kB\nSwapFree: 0 kB\nSReclaimable: 50 kB\n',
  'proc/vmstat': 'pswpin 3\npswpout 4\npgfault 100\npgmajfault 10\n',
  'proc/diskstats': ' 8 0 sda 1 0 2 0 3 0 4 0 0 0 0\n 7 0 loop0 0 0 0 0 0 0 0 0 0 0 0\n',
  'proc/net/dev':
    'Inter-| Receive\n face |bytes\n    lo: 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9 9\n  eth0:1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16\n',
  'proc/mounts': '',
  'proc/cpuinfo': '',
};

function makeHost(files = {}) {
  const folder = writeTree(scratch(), { ...TREE, ...files });
  const options = {
    nvml: false,
    hostProc: join(folder, 'proc'),
    hostSys: join(folder, 'sys'),
    hostRoot: folder,
  };
  return {
    folder,
    options,
    write: (changes) => writeTree(folder, changes),
    open: (more = {}) => openForTest({ ...options, ...more }),
  };
}

const readHost = async (files, options = {}) => (await makeHost(files).open(options)).read();
const cpu = (number: number | undefined, mode?: string) => ({
  'cpu.logical_number': number,
  'cpu.mode': mode,
});
const attribute = (snapshot, name: string, key: string) => [
  ...new Set(pointsOf(snapshot, name).map(({ attributes }) => attributes[key])),
];

test("node_exporter's sample files give the values that they hold", async ({ skip }) => {
  const snapshot = await (
    await openForTest({
      nvml: false,
      hostProc: join(dataFolder('host', skip), 'proc'),
      hostSys: scratch(),
    })
  ).read();
  expect(valuesOf(snapshot, 'system.cpu.time', { 'cpu.logical_number': 0 })).toEqual([
    444.9, 0.19, 210.45, 10870.69, 2.2, 0.01, 34.1, 0,
  ]);
  expect(attribute(snapshot, 'system.cpu.time', 'cpu.mode')).toEqual([
    'user',
    'nice',
    'system',
    'idle',
    'iowait',
    'interrupt',
    'softirq',
    'steal',
  ]);
  expect([
    valueIn(snapshot, 'system.cpu.logical.count'),
    valueIn(snapshot, 'system.cpu.physical.count'),
  ]).toEqual([8, 4]);
  expect(valueIn(snapshot, 'system.cpu.frequency', cpu(0))).toBe(799_998_000);
  expect(valueIn(snapshot, 'system.memory.usage', { 'system.memory.state': 'free' })).toBe(
    225_472 * 1024,
  );
  expect(valuesOf(snapshot, 'system.memory.usage').reduce((a, b) => a + b)).toBe(3_742_148 * 1024);
  expect(valuesOf(snapshot, 'system.paging.faults')).toEqual([507_162, 2_320_168_809 - 507_162]);
  expect(valuesOf(snapshot, 'system.paging.operations')).toEqual([1476, 35_045]);
  // Lines with 11, 15 and 17 numbers.
  expect(
    ['sda', 'sdb', 'sdc'].map((device) =>
      valuesOf(snapshot, 'system.disk.io', { 'system.device': device }),
    ),
  ).toEqual([
    [1_003_346_126 * 512, 505_697_032 * 512],
    [9_657_779 * 512, 1_972_905 * 512],
    [1_657_779 * 512, 172_905 * 512],
  ]);
});

test("this machine's values agree with Node's and df's", async () => {
  const collector = await openForTest({ nvml: false });
  const userSeconds = () => cpus().reduce((sum, { times }) => sum + times.user, 0) / 1000;
  const [before, snapshot, after] = [userSeconds(), await collector.read(), userSeconds()];
  const user = valuesOf(snapshot, 'system.cpu.time', { 'cpu.mode': 'user' }).reduce(
    (a, b) => a + b,
  );
  expect(user > before - 0.001 && user < after + 0.001).toBe(true);
  expect(valueIn(snapshot, 'system.cpu.logical.count')).toBe(cpus().length);
  expect(valuesOf(snapshot, 'system.memory.usage').reduce((a, b) => a + b)).toBe(totalmem());
  expect(Math.abs(valueIn(snapshot, 'system.uptime') - uptime())).toBeLessThan(5);

  const df = execFileSync('df', ['-B1', '--output=used,avail', '/'], { encoding: 'utf8' })
    .match(/\d+/g)
    .map(Number);
  const ours = valuesOf(snapshot, 'system.filesystem.usage', {
    'system.filesystem.mountpoint': '/',
  });
  expect(ours.map((bytes, i) => Math.abs(bytes - df[i]) < 2 ** 29)).toEqual([true, true]);
});

test("the process's own values agree with Node's", async () => {
  const collector = await openForTest({ nvml: false });
  for (const end = Date.now() + 300; Date.now() < end; );
  const [before, snapshot, after] = [
    process.cpuUsage(),
    await collector.read(),
    process.cpuUsage(),
  ];
  const user = Math.round(valueIn(snapshot, 'process.cpu.time', { 'cpu.mode': 'user' }) * 1e6);
  expect(user >= before.user && user <= after.user).toBe(true);
  expect(valueIn(snapshot, 'process.cpu.utilization')).toBeGreaterThan(0.02);
  expect(valueIn(snapshot, 'process.memory.usage') / process.memoryUsage.rss()).toBeCloseTo(1, 0);
  const status = readFileSync('/proc/self/status', 'utf8');
  expect(
    valueIn(snapshot, 'process.memory.virtual') / 1024 / Number(/VmSize:\s*(\d+)/.exec(status)[1]),
  ).toBeCloseTo(1, 0);
  expect(
    Math.abs(valueIn(snapshot, 'process.thread.count') - readdirSync('/proc/self/task').length),
  ).toBeLessThan(5);
  expect(
    Math.abs(
      valueIn(snapshot, 'process.unix.file_descriptor.count') - readdirSync('/proc/self/fd').length,
    ),
  ).toBeLessThan(4);
});

test('a small tree gives each value, and none for what is unknown', async () => {
  const snapshot = await readHost({});
  expect(valueIn(snapshot, 'system.uptime')).toBe(1234.56);
  expect(valuesOf(snapshot, 'system.memory.usage')).toEqual(
    [400, 300, 250, 50].map((kib) => kib * 1024),
  );
  expect(valueIn(snapshot, 'system.memory.utilization')).toBe(0.4);
  expect(valuesOf(snapshot, 'system.paging.utilization')).toEqual([]);
  expect(valuesOf(snapshot, 'system.disk.operations')).toEqual([1, 3]);
  const network = ['io', 'packet.count', 'errors', 'packet.dropped'].map((name) =>
    valuesOf(snapshot, `system.network.${name}`),
  );
  expect(network).toEqual([
    [1, 9],
    [2, 10],
    [3, 11],
    [4, 12],
  ]);
});

describe('CPUs', () => {
  test('utilization is over a minimum window, whoever read last', async () => {
    const host = makeHost();
    const collector = await host.open();
    await sleep(300);
    host.write({
      'proc/stat':
        'cpu  130 0 10 230 30 0 0 0 99 0\ncpu0 85 0 5 100 10 0 0 0 99 0\ncpu1 45 0 5 130 20 0 0 0 0 0\n',
    });
    const [first, straightAfter] = [await collector.read(), await collector.read()];
    for (const snapshot of [first, straightAfter]) {
      expect(
        [undefined, 0, 1].map((number) => valueIn(snapshot, 'system.cpu.utilization', cpu(number))),
      ).toEqual([0.5, 0.75, 0.25]);
    }
  });

  test('a small step back of iowait is held, and a CPU that goes offline ends', async () => {
    const host = makeHost({
      'proc/stat': 'cpu0 1 0 0 9000 500 0 0 0\ncpu1 1 0 0 0 0 0 0 0\ncpu2 7 0 0 0 0 0 0 0\n',
    });
    const collector = await host.open();
    host.write({ 'proc/stat': 'cpu0 1 0 0 100 498 0 0 0\ncpu2 8 0 0 0 0 0 0 0\n' });
    const snapshot = await collector.read();
    expect([
      valueIn(snapshot, 'system.cpu.time', cpu(0, 'iowait')),
      valueIn(snapshot, 'system.cpu.time', cpu(0, 'idle')),
    ]).toEqual([5, 1]);
    expect(attribute(snapshot, 'system.cpu.time', 'cpu.logical_number')).toEqual([0, 2]);
    expect([
      valueIn(snapshot, 'system.cpu.time', cpu(2, 'user')),
      valueIn(snapshot, 'system.cpu.logical.count'),
    ]).toEqual([0.08, 2]);
  });

  const sysfsCpus = (count: number) =>
    Object.fromEntries(
      Array.from({ length: count }, (_, n) => [
        [`sys/devices/system/cpu/cpu${n}/cpufreq/scaling_cur_freq`, `${1_000_000 + n}\n`],
        [
          `sys/devices/system/cpu/cpu${n}/topology/thread_siblings_list`,
          `${n - (n % 2)}-${n - (n % 2) + 1}\n`,
        ],
      ]).flat(),
    );

  test('frequencies and cores come from sysfs', async () => {
    const snapshot = await readHost({
      ...sysfsCpus(12),
      'sys/devices/system/cpu/cpu3/cpufreq/scaling_cur_freq': '<unknown>\n',
    });
    expect(valueIn(snapshot, 'system.cpu.frequency', cpu(11))).toBe(1_000_011_000);
    expect([
      valuesOf(snapshot, 'system.cpu.frequency').length,
      valueIn(snapshot, 'system.cpu.physical.count'),
    ]).toEqual([11, 6]);
  });

  test('frequencies come from cpuinfo where the kernel sleeps in each sysfs read', async () => {
    const cpuinfo = Array.from(
      { length: 200 },
      (_, n) => `processor\t: ${n}\ncpu MHz\t\t: 2500.5\n\n`,
    ).join('');
    const { options } = makeHost({ ...sysfsCpus(200), 'proc/cpuinfo': cpuinfo });
    const { stdout } = await runScript(
      `const points = (await (await gpuNative.open(${JSON.stringify(options)})).read()).points();
       console.log(points.filter(({ name, value }) => name === 'system.cpu.frequency' && value === 2500.5e6).length);`,
      { LD_PRELOAD: compileLibrary('slow.so', ['test/doubles/slow_kernel.cc']) },
    );
    expect(stdout).toBe('200\n');
  });

  test('more files than the limit of descriptors are all read', async () => {
    const { options } = makeHost(sysfsCpus(400));
    const script = 'ulimit -n 256 && exec "$@"';
    const env = { HOST_PROC: options.hostProc, HOST_SYS: options.hostSys };
    const { stdout } = await run(
      'sh',
      ['-c', script, 'sh', process.execPath, cliPath, 'read', '--format', 'json'],
      env,
    );
    expect(
      valuesOf({ points: () => JSON.parse(stdout).points }, 'system.cpu.frequency'),
    ).toHaveLength(400);
  });
});

test('a bad value, line or file costs only itself', async () => {
  const host = makeHost({
    'proc/stat': 'cpu0 1 x 3 4 5 6 7 99999999999999999999999\ncpux 1 2\ncpu1 1 2 3 4\n\0\xff',
    'proc/meminfo': 'MemTotal: N/A\nMemFree: 300 kB\n',
    'proc/diskstats': 'garbage\n 8 0 sda 1 0 -2 0 3 0 4\n 8 1 short 5\n',
    'proc/uptime': '',
  });
  execFileSync('rm', [join(host.folder, 'proc/vmstat')]);
  const collector = await host.open();
  const snapshot = await collector.read();
  expect(valuesOf(snapshot, 'system.cpu.time')).toEqual([
    0.01, 0.03, 0.04, 0.05, 0.06, 0.07, 0.01, 0.02, 0.03, 0.04,
  ]);
  expect(valuesOf(snapshot, 'system.memory.usage')).toEqual([300 * 1024]);
  expect([
    valuesOf(snapshot, 'system.disk.io'),
    valuesOf(snapshot, 'system.disk.operations'),
  ]).toEqual([[2048], [1, 3, 5]]);
  expect(valuesOf(snapshot, 'system.uptime')).toEqual([]);
  expect(featureOf(collector, 'host_metrics')).toMatchObject({
    state: 'degraded',
    reason: expect.stringMatching(/^paging: cannot read .*vmstat: No such file/),
  });

  host.write({ 'proc/vmstat': TREE['proc/vmstat'] });
  expect(valuesOf(await collector.read(), 'system.paging.faults')).toEqual([10, 90]);
  expect(featureOf(collector, 'host_metrics').state).toBe('active');
});

test('a missing tree is unavailable, and is picked up when it appears', async () => {
  const folder = scratch();
  const collector = await openForTest({ nvml: false, hostProc: join(folder, 'proc') });
  expect(featureOf(collector, 'host_metrics')).toMatchObject({
    state: 'unavailable',
    hint: expect.stringContaining('HOST_PROC'),
  });
  writeTree(folder, TREE);
  expect(valueIn(await collector.read(), 'system.uptime')).toBe(1234.56);
});

test('files are read through descriptors that stay open', async () => {
  const host = makeHost();
  const collector = await host.open();
  execFileSync('rm', [
    '-r',
    ...['stat', 'meminfo', 'net'].map((name) => join(host.folder, 'proc', name)),
  ]);
  const snapshot = await collector.read();
  expect(
    ['system.cpu.time', 'system.memory.usage', 'system.network.io'].map(
      (name) => valuesOf(snapshot, name).length,
    ),
  ).toEqual([16, 4, 2]);
});

describe('network interfaces', () => {
  const table = (names: string[]) => ({
    'proc/net/dev': names.map((name) => `${name}: ${'1 '.repeat(16)}\n`).join(''),
  });
  const namesIn = (snapshot) => attribute(snapshot, 'system.network.io', 'network.interface.name');

  test.for([
    [{}, ['eth0', 'eth1', 'ib0']],
    [{ netInterfaceExclude: [] }, ['lo', 'eth0', 'eth1', 'ib0']],
    [{ netInterfaces: ['eth0', 'eth1', 'ib'], netInterfaceExclude: ['eth1'] }, ['eth0']],
  ])('follow %j', async ([options, expected]) => {
    expect(namesIn(await readHost(table(['lo', 'eth0', 'eth1', 'ib0']), options))).toEqual(
      expected,
    );
  });

  test("are those of the host's first process in a relocated tree", async () => {
    expect(namesIn(await readHost({ 'proc/1/net/dev': table(['host0'])['proc/net/dev'] }))).toEqual(
      ['host0'],
    );
  });

  test('are bounded and unique, and what is left out is counted', async () => {
    const snapshot = await readHost(
      table(['twice', 'twice', ...Array.from({ length: 3000 }, (_, i) => `veth${i}`)]),
    );
    expect(valuesOf(snapshot, 'system.network.io')).toHaveLength(511 * 2);
    expect(valueIn(snapshot, 'gpu_native.series.dropped')).toBe((3002 - 511) * 8);
  });
});

describe('processes', () => {
  test("are counted by the state after the last ')'", async () => {
    const names = [
      '((sd-pam)) S',
      '(a) R (b) Z',
      '(x y) R',
      '(t) t',
      '(kworker) I',
      '(d) D',
      '(\n) T',
    ];
    const files = Object.fromEntries(
      names.map((name, i) => [`proc/${1467 + i}/stat`, `${1467 + i} ${name} 1 1 1\n`]),
    );
    const snapshot = await readHost({
      ...files,
      'proc/99/cmdline': '',
      'proc/self/stat': '1 (me) R',
    });
    const counts = pointsOf(snapshot, 'system.process.count').map(({ attributes, value }) => [
      attributes['process.state'],
      value,
    ]);
    expect(Object.fromEntries(counts)).toEqual({ running: 1, sleeping: 3, stopped: 2, defunct: 1 });
  });

  test('include one that this test stops', async () => {
    const collector = await openForTest({ nvml: false });
    const stopped = async () =>
      valueIn(await collector.read(), 'system.process.count', { 'process.state': 'stopped' });
    const before = await stopped();
    const child = spawn('sleep', ['60']);
    onTestFinished(() => void child.kill('SIGKILL'));
    child.kill('SIGSTOP');
    await expect.poll(stopped).toBe(before + 1);
  });
});

describe('mounts', () => {
  const mountPoints = (snapshot) =>
    attribute(snapshot, 'system.filesystem.utilization', 'system.filesystem.mountpoint');

  test('that repeat, hide each other or are not UTF-8 give valid, unique series', async () => {
    const lines = [
      'a /data ext4',
      'a /data ext4',
      'b /caf\xe9 xfs',
      'c /caf\xe8 xfs',
      'd /my\\040disk nfs4',
      'e /over ext4',
      'f /over xfs',
    ];
    const host = makeHost({
      'proc/mounts': Buffer.from(lines.map((line) => `${line} rw 0 0\n`).join(''), 'latin1'),
    });
    for (const name of ['data', 'caf\xe9', 'caf\xe8', 'my disk', 'over'])
      mkdirSync(Buffer.from(join(host.folder, name), 'latin1'));
    const snapshot = await (await host.open()).read();
    expect(
      pointsOf(snapshot, 'system.filesystem.utilization').map(({ attributes }) =>
        Object.values(attributes).join(' '),
      ),
    ).toEqual([
      'c /caf\ufffd xfs',
      'b /caf\ufffd xfs',
      'a /data ext4',
      'd /my disk nfs4',
      'f /over xfs',
    ]);
  });

  test('leave out excluded types, pseudo file systems and those of containers, and follow the table', async () => {
    const lines = [
      'a /a squashfs',
      'b /b autofs',
      'c /var/lib/kubelet/pods/x tmpfs',
      'd /dev/shm tmpfs',
      'e /e lustre',
    ];
    const folders = Object.fromEntries(lines.map((line) => [`${line.split(' ')[1]}/file`, '']));
    const host = makeHost({ ...folders, 'proc/mounts': lines.join('\n') });
    const collector = await host.open();
    expect(mountPoints(await collector.read())).toEqual(['/dev/shm', '/e']);
    expect(mountPoints(await (await host.open({ fsTypesExclude: ['lustre'] })).read())).toEqual([
      '/a',
      '/dev/shm',
    ]);
    host.write({ 'proc/mounts': 'e /e lustre\nb /b nfs\n' });
    expect(mountPoints(await collector.read()).sort()).toEqual(['/b', '/e']);
  });

  test('are bounded', async () => {
    const names = Array.from({ length: 300 }, (_, i) => `m${i}`);
    const files = Object.fromEntries(names.map((name) => [`${name}/file`, '']));
    const snapshot = await readHost(
      { ...files, 'proc/mounts': names.map((name) => `x /${name} xfs\n`).join('') },
      { timeoutMs: 20_000 },
    );
    expect([mountPoints(snapshot).length, valueIn(snapshot, 'gpu_native.series.dropped')]).toEqual([
      256,
      44 * 3,
    ]);
  });

  test('whose statfs never returns are absent, with one call outstanding, and back when it answers', async () => {
    const { folder, options } = makeHost({
      'proc/mounts': 'a /bad nfs\nb /good xfs\n',
      'bad/file': '',
      'good/file': '',
    });
    const { stdout, stderr } = await runScript(
      `import { readFileSync, rmSync, writeFileSync } from 'node:fs';
       const collector = await gpuNative.open(${JSON.stringify(options)});
       const mounts = async () => (await collector.read()).points()
         .filter(({ name }) => name === 'system.filesystem.utilization')
         .map(({ attributes }) => attributes['system.filesystem.mountpoint']).join();
       writeFileSync('${folder}/bad/hang', '');
       const seen = new Set();
       for (let i = 0; i < 20; i++) seen.add(await mounts());
       console.log(...seen, readFileSync('${folder}/bad/hang').length, collector.features()[2].reason);
       rmSync('${folder}/bad/hang');
       while ((await mounts()) !== '/bad,/good');
       console.log(collector.features()[2].state);`,
      { LD_PRELOAD: compileLibrary('slow.so', ['test/doubles/slow_kernel.cc']) },
    );
    expect(stdout + stderr).toBe('/good 1 mount /bad: a call has not returned\nactive\n');
  });
});
