// What the package does to the program that depends on it.

import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { root, scratchFile } from '../support/files.js';
import { cli, run, runScript } from '../support/processes.js';

test('importing prints nothing, and loads neither the addon nor an SDK', async () => {
  const check = `
    const maps = fs.readFileSync('/proc/self/maps', 'utf8');
    process.exitCode = /gpu.native.*\\.node/.test(maps) || Object.keys(require.cache).some((path) => path.includes('node_modules')) ? 1 : 0;`;
  for (const entry of ['index', 'prometheus', 'marks']) {
    const path = join(root, 'dist', entry);
    for (const load of [`await import('${path}.js')`, `require('${path}.cjs')`]) {
      const result = await run(process.execPath, ['-e', `(async () => { ${load}; ${check} })()`]);
      expect(result).toEqual({ status: 0, stdout: '', stderr: '' });
    }
  }
});

describe.for([
  ['on macOS', 'darwin', /on darwin-\w+: it runs only on Linux/],
  ['on Windows', 'win32', /on win32-\w+: it runs only on Linux/],
  ['with a damaged addon', 'linux', /cannot be loaded on linux-\w+: .*damaged\.node/],
])('%s', ([, platform, cause]) => {
  const env = () => ({
    GPU_NATIVE_ADDON: scratchFile('damaged.node', 'x'.repeat(4096)),
    NODE_OPTIONS: `--require ${scratchFile('platform.cjs', `Object.defineProperty(process, 'platform', { value: '${platform}' });`)}`,
  });

  test('probe() says why, and open() rejects with a code', async () => {
    const { stdout, stderr } = await runScript(
      `const replay = { demo: true, faults: [{ call: 'nvmlInit_v2', error: 9 }] };
       const reports = [await gpuNative.probe(), await gpuNative.probe({ replay })];
       const { code, message } = await gpuNative.open().catch((error) => error);
       console.log(JSON.stringify({ reports, code, message }));`,
      env(),
    );
    const { reports, code, message } = JSON.parse(stdout);
    expect([code, stderr]).toEqual(['ERR_GPU_NATIVE_ADDON_UNAVAILABLE', '']);
    expect(message).toMatch(cause);
    for (const { devices, features } of reports) {
      expect(devices).toEqual([]);
      expect(features[0]).toMatchObject({ name: 'nvml', state: 'unavailable', reason: message });
    }
  });

  test('the command probe says why, and exits 0', async () => {
    expect(await cli(['probe'], env())).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(cause),
    });
  });

  test('the install script does not fail', async () => {
    // With no node-gyp on the PATH, compiling fails as it does without a compiler.
    const { status, stderr } = await run(process.execPath, [join(root, 'scripts/install.mjs')], {
      ...env(),
      npm_config_build_from_source: 'true',
      PATH: '/nonexistent',
    });
    expect([status, stderr.includes('npm rebuild gpu-native')]).toEqual([0, platform === 'linux']);
  });
});
