import { messageOf } from '../core/errors.js';
import type { Options } from './options.js';
import {
  entriesOf,
  type Layer,
  LIBRARY_SETTINGS,
  type Setting,
  type SettingName,
} from './settings.js';
import { checkValue } from './value-types.js';

export type Environment = Readonly<Record<string, string | undefined>>;

/** A malformed variable is passed over, with a warning. */
export function layerFromEnv(
  table: Partial<Record<SettingName, Setting>>,
  env: Environment,
  warn: (message: string, variable: string) => void,
): Layer {
  const layer: Record<string, unknown> = {};
  for (const [name, { type, variables = [], keepsEmpty }] of entriesOf(table)) {
    for (const variable of variables) {
      const text = env[variable]?.trim();
      if (name in layer || text === undefined || (text === '' && !keepsEmpty)) continue;
      try {
        layer[name] = checkValue(type.parse(text), type, variable, text);
      } catch (error) {
        warn(`${messageOf(error)}; it is ignored`, variable);
      }
    }
  }
  return layer;
}

/**
 * The options that the environment sets, for `open()`, which reads no variable by itself.
 * A malformed variable is left out and reported to `onWarning`, or else as a process warning.
 */
export function optionsFromEnv(
  env: Environment = process.env,
  onWarning: (message: string) => void = (message) =>
    process.emitWarning(message, 'GpuNativeWarning'),
): Options {
  return layerFromEnv(LIBRARY_SETTINGS, env, (message) => onWarning(message));
}
