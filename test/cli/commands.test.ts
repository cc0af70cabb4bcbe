import { describe, expect, test } from 'vitest';
import { catalog } from '../../lib/catalog/index.js';
import { probe } from '../../lib/index.js';
import { valueIn, valuesOf } from '../support/collect.js';
import { scratchFile } from '../support/files.js';
import { cli, cliPath, run } from '../support/processes.js';

const NO_DRIVER = { GPU_NATIVE_NVML_LIB_PATH: '/nonexistent/libnvidia-ml.so.1' };
const json = async (args: string[], env = {}) => JSON.parse((await cli(args, env)).stdout);

describe('probe', () => {
  test('without a GPU says why and what would fix it, and succeeds', async () => {
    const { status, stdout, stderr } = await cli(['probe'], NO_DRIVER);
    expect([status, stderr]).toEqual([0, '']);
    expect(stdout).toMatch(/GPUs\n {2}none found\n/);
    expect(stdout).toMatch(/nvml +unavailable\n.*nonexistent.*\n(.*\n)? +fix: check nvmlLibrary/);
    expect(stdout).toMatch(/host_metrics +active/);
  });

  test('tells once what several GPUs lack, and that they are not real', async () => {
    const { stdout } = await cli([
      'probe',
      '--demo',
      '--gpus',
      '3',
      '--set',
      'fan.rpm=N/A',
      '--inject',
      'gpu=1,error=15',
    ]);
    expect(stdout).toContain('Replay: the GPUs are synthetic');
    expect(stdout).toMatch(/Missing on GPU 0, 2: not supported.*\n +hw.fan.speed\n/);
    expect(stdout).toMatch(/^ {2}1 .* failed/m);
    expect(stdout).toMatch(/fix: .*nvidia-smi -r/);
  });

  test('--json prints what the library gives', async () => {
    expect(await json(['probe', '--json', '--demo'])).toEqual(
      await probe({ replay: { demo: true } }),
    );
  });

  test('says why if the addon cannot be loaded, where the other commands fail', async () => {
    const env = { GPU_NATIVE_ADDON: scratchFile('broken.node', 'text') };
    const { features } = await json(['probe', '--json'], env);
    expect(features[0]).toMatchObject({
      state: 'unavailable',
      reason: expect.stringContaining('addon cannot be loaded'),
    });
    expect(await cli(['read'], env)).toMatchObject({ status: 1, stdout: '' });
  });
});

describe('read', () => {
  test('prints JSON with CPU utilization primed, and diagnostics on stderr', async () => {
    const { status, stdout, stderr } = await cli(['read', '--format', 'json'], NO_DRIVER);
    const { points, ...head } = JSON.parse(stdout);
    expect([status, Object.keys(head), head.schemaVersion]).toEqual([
      0,
      ['schemaVersion', 'time', 'resource'],
      1,
    ]);
    expect(head.resource).not.toHaveProperty('gpu_native.replay');
    expect(head.resource).not.toHaveProperty('service.name');
    expect(
      valueIn({ points: () => points }, 'system.cpu.utilization', {
        'cpu.logical_number': undefined,
      }),
    ).toBeGreaterThanOrEqual(0);
    expect(stderr).toMatch(/^gpu-native: nvml is unavailable: .*\n$/);
  });

  test('takes --set and --inject more than once', async () => {
    const flags = [
      '--set',
      'power.draw=1',
      '--set',
      '1:power.draw=2',
      '--inject',
      'gpu=2,error=15',
      '--inject',
      'gpu=3,hang',
    ];
    const { points } = await json([
      'read',
      '--format',
      'json',
      '--demo',
      '--gpus',
      '4',
      '--open-timeout-ms',
      '500',
      ...flags,
    ]);
    expect(valuesOf({ points: () => points }, 'hw.power')).toEqual([1, 2]);
  });

  test('prints a table in which outside text cannot steer the terminal', async () => {
    const { stdout } = await cli([
      'read',
      '--demo',
      '--gpus',
      '1',
      '--set',
      'name=\x1b[2Jx',
      '--set',
      'memory.used=1536',
    ]);
    expect(stdout).toContain('GPU 0  \\x1b[2Jx');
    expect(stdout).not.toContain('\x1b');
    expect(stdout).toMatch(/hw.gpu.memory.usage +1.5 GiB/);
  });

  test('prints all of a long output into a pipe, and ends quietly if the pipe is closed', async () => {
    const piped = (filter: string) =>
      run('sh', [
        '-c',
        `"$0" "$1" read --demo --format prometheus | ${filter}`,
        process.execPath,
        cliPath,
      ]);
    expect((await piped('(sleep 1; tail -n 1)')).stdout).toBe(
      'gpu_native_events_dropped_total 0\n',
    );
    expect(await piped('head -c 6')).toEqual({ status: 0, stdout: '# HELP', stderr: '' });
  });

  test('fails if its output cannot be written', async () => {
    const { status, stderr } = await run('sh', [
      '-c',
      '"$0" "$1" read --demo >/dev/full',
      process.execPath,
      cliPath,
    ]);
    expect([status, stderr]).toEqual([
      1,
      expect.stringMatching(/^gpu-native: cannot write to stdout: ENOSPC.*\n$/),
    ]);
  });
});

test('schema prints the catalog', async () => {
  const { metrics } = await json(['schema', '--json']);
  expect(metrics.map(({ name }) => name)).toEqual([...catalog.keys()]);
  expect((await cli(['schema'])).stdout).toMatch(/^hw.energy +counter +J +must/m);
  expect((await json(['schema', '--settings'])).properties.mode.enum).toContain('light');
});

test('a flag beats a variable, which beats the file, which beats the default', async () => {
  const file = ['--config', scratchFile('settings.yaml', 'mode: serving\n')];
  const env = { OTEL_GPU_COLLECTOR_MODE: 'training' };
  const modeWith = async (args: string[], variables = {}) =>
    (await json(['probe', '--json', ...args], variables)).mode;
  expect([
    await modeWith([]),
    await modeWith(file),
    await modeWith(file, env),
    await modeWith([...file, '--mode', 'deep'], env),
  ]).toEqual(['all', 'serving', 'training', 'deep']);
});

test('a malformed variable is a warning, and the default applies', async () => {
  const { status, stdout, stderr } = await cli(['probe', '--json'], {
    OTEL_GPU_COLLECTOR_MODE: 'turbo',
  });
  expect([status, JSON.parse(stdout).mode]).toEqual([0, 'all']);
  expect(stderr).toMatch(/^gpu-native: warning: OTEL_GPU_COLLECTOR_MODE must be .* not "turbo"/);
});

test.for([
  [['probe', '--jsno'], "unknown option '--jsno'"],
  [['prob'], "unknown command 'prob'"],
  [['probe', 'extra'], 'too many arguments'],
  [['read', '--mode', 'turbo'], '--mode must be light, serving'],
  [['read', '--names', 'mine'], '--names must be otel'],
  [['read', '--format', 'xml'], "'xml' is invalid"],
  [['read', '--gpus'], 'argument missing'],
  [['read', '--demo', '--gpus', '1.5'], '--gpus must be a whole number from 0 to 64, not "1.5"'],
  [['read', '--demo', '--set', 'power.draw'], '--set must be pairs'],
  [['read', '--demo', '--inject', 'gpu=1,eror=15'], 'no option "eror"; did you mean "error"?'],
  [
    ['read', '--demo', '--inject', 'call=nvmlInit,error=9'],
    'no function "nvmlInit"; did you mean "nvmlInit_v2"?',
  ],
  [['read', '--state', 'load'], 'needs replay.capture (--replay)'],
  [['read', '--replay', '/nonexistent\n.txt'], 'cannot read /nonexistent\\x0a.txt: no such file'],
  [['serve', '--replay', import.meta.filename], 'it is not a capture'],
  [['serve', '--config', '/'], 'cannot read /: illegal operation on a directory'],
  [['serve', '--prometheus', 'localhost'], '--prometheus must be HOST:PORT'],
])('%j ends with one line and status 2', async ([args, cause]) => {
  const { status, stdout, stderr } = await cli(args);
  expect([status, stdout]).toEqual([2, '']);
  expect(stderr).toMatch(/^gpu-native: [^\n]+\n$/);
  expect(stderr).toContain(cause);
});
