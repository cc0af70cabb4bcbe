import { dirname, resolve } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { GpuNativeError, messageOf, quote, suggestion } from '../core/errors.js';
import { readTextFile } from '../core/text-file.js';
import { flatten } from './resolve.js';
import { type Layer, SETTINGS, type Setting, type SettingName } from './settings.js';
import { checkValue, isRecord } from './value-types.js';

const MOST_MIB = 1;

function parseYaml(text: string): Record<string, unknown> {
  const documents = parseAllDocuments(text, { merge: true, logLevel: 'silent' });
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
  // A scalar is read as a variable would be, so that `yes`, "5000" and `eth0, eth1` all work.
  const scalar = typeof value !== 'object';
  const checked = checkValue(scalar ? type.parse(String(value).trim()) : value, type, name, value);
  return type.isPath ? resolve(folder, String(checked)) : checked;
}

export async function layerFromFile(path: string): Promise<Layer> {
  const text = await readTextFile(path, MOST_MIB, 'ERR_GPU_NATIVE_INVALID_CONFIG');
  try {
    const layer: Record<string, unknown> = {};
    for (const [name, value] of Object.entries(flatten(parseYaml(text)))) {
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
