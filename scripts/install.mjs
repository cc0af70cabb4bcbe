// The package's install script. It compiles only where no prebuild loads, and never fails an
// install: without the addon, probe() says why and open() rejects.

import { spawnSync } from 'node:child_process';

const LOAD = "require('node-gyp-build')(process.cwd())";

/** In a process of its own, since a binary for another C library may crash the one that loads it. */
function addonLoads() {
  return spawnSync(process.execPath, ['-e', LOAD]).status === 0;
}

function compile() {
  const env = { JOBS: 'max', ...process.env };
  return spawnSync('node-gyp', ['rebuild'], { stdio: 'inherit', env }).status === 0;
}

const fromSource = process.env.npm_config_build_from_source === 'true';

if (process.platform === 'linux' && (fromSource || !addonLoads()) && !compile()) {
  console.error(
    'gpu-native: the addon could not be compiled, so no metrics can be read. Install Python 3, make and a C++17 compiler, and run `npm rebuild gpu-native`.',
  );
}
