import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import {
  emptyFolder,
  expectItToWork,
  expectTypesToCheck,
  install,
  pack,
  runIn,
} from '../package/install.js';
import { root } from '../support/files.js';

const tarball = pack(emptyFolder());
const holds = (project: string, path: string) =>
  existsSync(join(project, 'node_modules/gpu-native', path));

test('the tarball has both prebuilds', () => {
  const files = runIn(root, ['tar', '-tf', tarball]).match(/(?<=prebuilds\/).*/g);
  expect(files.sort()).toEqual([
    'linux-arm64/gpu-native.glibc.node',
    'linux-arm64/nvml_replay.so',
    'linux-x64/gpu-native.glibc.node',
    'linux-x64/nvml_replay.so',
  ]);
});

describe('without a matching prebuild it compiles', () => {
  const [fromGit, onMusl] = [emptyFolder(), emptyFolder()];

  test('from a git URL', () => {
    install(fromGit, [`git+file://${root}`]);
    expect([holds(fromGit, 'prebuilds'), holds(fromGit, 'build')]).toEqual([false, true]);
    expectItToWork(fromGit);
  });

  test('where the C library is said to be musl', () => {
    install(onMusl, [tarball], { LIBC: 'musl' });
    expect(holds(onMusl, 'build')).toBe(true);
    expectItToWork(onMusl, { LIBC: 'musl' });
  });
});

describe.for([
  [2, process.execPath],
  [3, join(root, '.tools/node-22/bin/node')],
])('with OpenTelemetry SDK %i', ([major, node]) => {
  const project = emptyFolder();

  test('the producer and the meter both export, and the types fit', () => {
    install(project, ['--ignore-scripts', tarball, `@opentelemetry/sdk-metrics@${major}`]);
    const version = 'require("./node_modules/@opentelemetry/sdk-metrics/package.json").version';
    expect(runIn(project, [node, '-p', version])).toMatch(new RegExp(`^${major}\\.`));
    expect(runIn(project, [node, 'otel-sdk.mjs', '--demo'])).toContain("name: 'hw.power'");
    const bound = `
      import { ConsoleMetricExporter, MeterProvider, PeriodicExportingMetricReader } from '@opentelemetry/sdk-metrics';
      import { open } from 'gpu-native';
      import { bindMeter } from 'gpu-native/otel';
      const provider = new MeterProvider({ readers: [new PeriodicExportingMetricReader({ exporter: new ConsoleMetricExporter() })] });
      bindMeter(await open({ replay: { demo: true, gpus: 1, set: { 'power.draw': 321 } } }), provider.getMeter('gpu'));
      await provider.shutdown();`;
    expect(runIn(project, [node, '--input-type=module', '-e', bound])).toContain('value: 321');
    expectTypesToCheck(project, ['otel-sdk.mjs']);
  });
});
