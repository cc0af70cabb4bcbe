import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { layerFromOptions } from '../../lib/config/resolve.js';
import { loadAddon } from '../../lib/core/addon.js';
import type { Options, ReplayOptions } from '../../lib/index.js';
import { prepareReplay } from '../../lib/replay/index.js';
import { openForTest } from './collect.js';
import { scratch, writeTree } from './files.js';

/**
 * A copy of the replay library that stands in for the driver's: it is loaded as a real one is, its
 * machine can change during a test, and it logs its calls.
 */
export async function installDriver(replay: ReplayOptions = {}, withoutSymbols: string[] = []) {
  const folder = scratch();
  const library = join(folder, 'libnvidia-ml.so.1');
  const trace = join(folder, 'trace');

  let binary = readFileSync(loadAddon().replayLibrary, 'latin1');
  for (const symbol of withoutSymbols) {
    if (!binary.includes(`\0${symbol}\0`)) throw new Error(`the library has no ${symbol}`);
    binary = binary.replaceAll(`\0${symbol}\0`, `\0X${symbol.slice(1)}\0`);
  }
  writeFileSync(library, binary, 'latin1');
  writeTree(folder, { trace: '', 'proc/uptime': '1 1\n' });

  const driver = {
    folder,
    library,
    options: {
      nvmlLibrary: library,
      hostMetrics: false,
      hostProc: join(folder, 'proc'),
      hostSys: join(folder, 'sys'),
    },
    open: (options: Options = {}) => openForTest({ ...driver.options, ...options }),

    /** The demo unless a capture is named. */
    async play(next: ReplayOptions) {
      const layer = layerFromOptions({ replay: { demo: !next.capture, ...next } }, 'play');
      const { scenario } = await prepareReplay(layer);
      writeFileSync(`${library}.new`, `trace ${trace}\n${scenario}`);
      renameSync(`${library}.new`, `${library}.scenario`);
    },

    /** "GPU FUNCTION" for each call since the last time, but for the polls for events. */
    takeCalls() {
      const lines = readFileSync(trace, 'utf8').split('\n').slice(taken, -1);
      taken += lines.length;
      return lines.filter((line) => !line.endsWith('nvmlEventSetWait_v2'));
    },
  };
  let taken = 0;
  await driver.play(replay);
  return driver;
}
