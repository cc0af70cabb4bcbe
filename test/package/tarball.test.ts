import { cpSync, existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { root } from '../support/files.js';
import {
  emptyFolder,
  expectItToWork,
  expectTypesToCheck,
  install,
  pack,
  runIn,
} from './install.js';

const [packed, project] = [emptyFolder(), emptyFolder()];
const noCompiler = { CC: 'false', CXX: 'false' };
const compiled = () => existsSync(join(project, 'node_modules/gpu-native/build'));
let tarball: string;

beforeAll(() => {
  tarball = pack(packed);
  install(project, ['--ignore-scripts', tarball, 'prom-client@15'], noCompiler);
});

test('it runs when installed with --ignore-scripts and no compiler', () => {
  expectItToWork(project);
  expect(compiled()).toBe(false);
});

test('its install script compiles nothing where the prebuild loads', () => {
  expect(
    runIn(join(project, 'node_modules/gpu-native'), ['npm', 'run', '-s', 'install'], noCompiler),
  ).toBe('');
  expect(compiled()).toBe(false);
});

test('CommonJS works in a folder with an odd name, and beside a document', () => {
  const odd = join(packed, '50% c#');
  cpSync(project, odd, { recursive: true, verbatimSymlinks: true });
  const script =
    "globalThis.document = {}; require('gpu-native').open().then(() => console.log('open'))";
  expect(runIn(odd, ['node', '-e', script])).toBe('open\n');
});

test('the examples run from it', () => {
  expect(runIn(project, ['node', 'otel-sdk.mjs', '--demo'])).toContain("name: 'hw.power'");
  expect(runIn(project, ['node', 'worker-ring.mjs', '--demo'])).toContain('GPU 7');
});

test('its types are exact in ESM and in CommonJS', () => {
  const source = `
    import { open } from 'gpu-native';
    import { registerMetrics } from 'gpu-native/prometheus';
    export async function use(): Promise<number | undefined> {
      // @ts-expect-error
      await open({ mode: 'heavy' });
      await using collector = await open();
      // @ts-expect-error
      registerMetrics(collector, {});
      return (await collector.read()).points()[0]?.value;
    }`;
  for (const name of ['typed.mts', 'typed.cts']) writeFileSync(join(project, name), source);
  expectTypesToCheck(project, ['typed.mts', 'typed.cts', 'otel-sdk.mjs', 'prom-client.mjs']);
});

test.for([
  ['publint', 'run', '--strict'],
  ['attw', '--no-definitely-typed'],
])('%s passes', ([tool, ...args]) => {
  expect(runIn(root, [join(root, 'node_modules/.bin', tool), ...args, tarball])).toMatch(
    /All good|No problems found/,
  );
});
