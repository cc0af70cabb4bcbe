import { type Command, Option } from 'commander';
import { layerFromEnv } from '../config/env.js';
import { resolveConfig } from '../config/resolve.js';
import {
  type Config,
  entriesOf,
  type Layer,
  type Setting,
  type SettingName,
} from '../config/settings.js';
import { checkValue, type ValueType } from '../config/value-types.js';

type Table = Partial<Record<SettingName, Setting>>;
export type Configure = (
  defaults: Layer,
  warn: (message: string, variable: string) => void,
) => Promise<Config>;

/** A flag of one command, checked as a setting is. */
export function typed(flags: string, description: string, type: ValueType<unknown>): Option {
  const option = new Option(flags, description);
  return option.argParser((text) => checkValue(type.parse(text), type, option.long ?? flags, text));
}

/** Gives a command the flags of `table`. Returns what resolves its settings once they are parsed. */
export function addSettings(command: Command, table: Table): Configure {
  const flags: Record<string, unknown> = {};
  command.optionsGroup('Settings:').option('--config <file>', 'Read settings from a YAML file.');
  for (const [name, { flag, type, description }] of entriesOf(table)) {
    if (!flag) continue;
    const [long = '', argument] = flag.split(' ');
    command
      .optionsGroup(name.startsWith('replay.') ? 'Replay:' : 'Settings:')
      .option(flag, description.replaceAll('`', ''));
    command.on(`option:${long.slice(2)}`, (text: string) => {
      const value = argument ? checkValue(type.parse(text.trim()), type, long, text) : true;
      flags[name] = type.join && name in flags ? type.join(flags[name], value) : value;
    });
  }
  return async (defaults, warn) => {
    const { config } = command.opts<{ config?: string }>();
    const file =
      config === undefined ? {} : await (await import('../config/file.js')).layerFromFile(config);
    return resolveConfig(defaults, file, layerFromEnv(table, process.env, warn), flags);
  };
}
