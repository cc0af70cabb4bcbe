import type { Options } from './config/options.js';
import { layerFromOptions, resolveConfig } from './config/resolve.js';
import { probeWith, startWithoutFault } from './core/start.js';
import type { Collector, ProbeReport } from './core/types.js';

export { optionsFromEnv } from './config/env.js';
export type { Mode, Options, ReplayFault, ReplayOptions } from './config/options.js';
export type * from './core/types.js';
export { attachWatch } from './core/watch.js';

/** Opens a collector. What the machine lacks is no error: `collector.features()` says what it is. */
export async function open(options: Options = {}): Promise<Collector> {
  return startWithoutFault(resolveConfig(layerFromOptions(options, 'open')));
}

/** Reports the devices, the state of every feature, and what would enable the rest. */
export async function probe(options: Options = {}): Promise<ProbeReport> {
  return probeWith(resolveConfig({ mode: 'all' }, layerFromOptions(options, 'probe')));
}
