import { execFileSync } from 'node:child_process';
import { cpSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect } from 'vitest';
import { root } from '../support/files.js';
import { cleanEnv } from '../support/processes.js';

/** A folder outside the checkout that lasts as long as the test file. */
export function emptyFolder(): string {
  const folder = mkdtempSync(join(tmpdir(), 'gpu-native-package-'));
  afterAll(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Runs a program as a user would: without what npm sets for this project's scripts. */
export function runIn(cwd: string, [command, ...args]: string[], env = {}): string {
  const inherited = Object.entries(cleanEnv()).filter(
    ([name]) => !/^npm_(?!config_)|local_prefix/.test(name),
  );
  const PATH = process.env.PATH.split(':')
    .filter((folder) => !folder.includes('node_modules'))
    .join(':');
  return execFileSync(command, args, {
    cwd,
    env: { ...Object.fromEntries(inherited), PATH, ...env },
    encoding: 'utf8',
    stdio: 'pipe',
    maxBuffer: 2 ** 26,
  });
}

/** The release's tarball, or a new one. */
export function pack(folder: string): string {
  if (process.env.GPU_NATIVE_TEST_TARBALL) return process.env.GPU_NATIVE_TEST_TARBALL;
  runIn(root, ['npm', 'pack', '--pack-destination', folder]);
  return join(
    folder,
    readdirSync(folder).find((name) => name.endsWith('.tgz')),
  );
}

export function install(folder: string, args: string[], env = {}): void {
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  runIn(folder, ['npm', 'install', '--no-audit', '--no-fund', ...args], env);
  cpSync(join(root, 'examples'), folder, { recursive: true });
}

const USE = `
  const collector = await open({ replay: { demo: true, gpus: 1, set: { 'power.draw': 321 } } });
  const { resourceMetrics } = await metricProducer(collector).collect();
  console.log(/^hw_power_watts.* (\\d+)$/m.exec(renderMetrics(await collector.read()))[1], resourceMetrics.scopeMetrics.length > 0);`;

export function expectItToWork(folder: string, env = {}): void {
  const npx = (...args: string[]) =>
    runIn(folder, ['npx', '--no', '--', 'gpu-native', ...args], env);
  expect(npx('probe')).toMatch(/host_metrics\s+(active|degraded)/);
  expect(npx('read', '--demo')).toContain('hw.power');

  const script = 'import gpu_native\nwith gpu_native.span("work"): pass';
  npx('record', '--demo', '-o', 'recording', '--torch-steps', '--', 'python3', '-c', script);
  expect(
    JSON.parse(npx('report', 'recording', '--json', '--html', 'page.html')).spans,
  ).toMatchObject([{ name: 'work' }]);

  const imports = { open: '', metricProducer: '/otel', renderMetrics: '/prometheus' };
  const each = (line) =>
    Object.entries(imports)
      .map(([name, path]) => line(`{ ${name} }`, `'gpu-native${path}'`))
      .join(';');
  writeFileSync(
    join(folder, 'use.mjs'),
    `${each((names, from) => `import ${names} from ${from}`)};${USE}`,
  );
  writeFileSync(
    join(folder, 'use.cjs'),
    `${each((names, from) => `const ${names} = require(${from})`)};(async () => {${USE}})()`,
  );
  for (const script of ['use.mjs', 'use.cjs'])
    expect(runIn(folder, ['node', script], env)).toBe('321 true\n');
}

/** With no `lib`, and with the declarations of dependencies checked too. */
export function expectTypesToCheck(folder: string, files: string[]): void {
  const options = [
    '--noEmit',
    '--strict',
    '--checkJs',
    '--module',
    'nodenext',
    '--target',
    'es2022',
    '--types',
    'node',
  ];
  const types = ['--typeRoots', join(root, 'node_modules/@types')];
  const check = () => {
    try {
      return runIn(folder, [join(root, 'node_modules/.bin/tsc'), ...options, ...types, ...files]);
    } catch (error) {
      return error.stdout + error.stderr;
    }
  };
  expect(check()).toBe('');
}
