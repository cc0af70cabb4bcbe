import { dirname, resolve } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { GpuNativeError, messageOf, quote, suggestion } from '../core/errors.js';
import { readTextFile } from '../core/text-file.js';
import { flatten } from './resolve.js';
import { type Layer, SETTINGS, type Setting, type SettingName } from './settings.js';
import { checkValue, fromText, isRecord } from './value-types.js';

const MOST_MIB = 1;

function parseYaml(text: string): Record<string, unknown> {
  // Every scalar stays text until its setting's type reads it, so that a name such as 1.10 is not
  // turned into a number, and `yes` or "5000" work as they do in a variable.
  const documents = parseAllDocuments(text, {
    schema: 'failsafe',
    customTags: ['null'],
    merge: true,
    logLevel: 'silent',
  });
  const problem = documents.flatMap(({ errors, warnings }) => [...errors, ...warnings])[0];
  if (problem) throw new Error(problem.message.split('\n')[0]?.replace(/:$/, ''));
  const contents = documents
    .map((document) => document.toJS())
    .filter((content) => content !== null);
  if (contents.length > 1) throw new Error('it has more than one YAML document');
  const [content = {}] = contents;
  if (!isRecord(content))
    throw new Error(`it must hold lines of the form "name: value", not ${quote(content)}`);
  return content;
}

function checkEntry(name: string, value: unknown, folder: string): unknown {
  const { type }: Setting = SETTINGS[name as SettingName];
  const checked = checkValue(fromText(value, type), type, name, value);
  return type.isPath ? resolve(folder, String(checked)) : checked;
}

type Settings = Record<string, unknown>;

/** `arrange` turns the file's content into that of a configuration file, or throws. */
export async function layerFromFile(
  path: string,
  arrange = (content: Settings) => content,
): Promise<Layer> {
  const text = await readTextFile(path, MOST_MIB, 'ERR_GPU_NATIVE_INVALID_CONFIG');
  try {
    const layer: Record<string, unknown> = {};
    for (const [name, value] of Object.entries(flatten(arrange(parseYaml(text))))) {
      if (!Object.hasOwn(SETTINGS, name)) {
        throw new Error(
          `there is no setting ${quote(name)}${suggestion(name, Object.keys(SETTINGS))}`,
        );
      }
      if (value !== null) layer[name] = checkEntry(name, value, dirname(path));
    }
    return layer;
  } catch (cause) {
    throw new GpuNativeError('ERR_GPU_NATIVE_INVALID_CONFIG', `${path}: ${messageOf(cause)}`, {
      cause,
    });
  }
}
