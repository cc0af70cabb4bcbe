import { statSync } from 'node:fs';
import { join } from 'node:path';
import { isRecord } from '../config/value-types.js';
import { GpuNativeError, messageOf } from '../core/errors.js';
import { readTextFile } from '../core/text-file.js';
import { FORMAT, MANIFEST, type Manifest, VERSION } from './format.js';

const CODE = 'ERR_GPU_NATIVE_INVALID_RECORDING';

const isTexts = (value: unknown) =>
  Array.isArray(value) && value.every((item) => typeof item === 'string');
const isTime = (value: unknown) => typeof value === 'number' && Math.abs(value) < 8e15;
const optional = (check: (value: unknown) => boolean) => (value: unknown) =>
  value === undefined || check(value);

const CHECKS: Partial<Record<keyof Manifest, (value: unknown) => boolean>> = {
  version: Number.isInteger,
  startTime: isTime,
  hz: Number.isFinite,
  resource: isRecord,
  gpus: isTexts,
  command: optional(isTexts),
  endTime: optional(isTime),
  rows: optional(Number.isInteger),
  exit: optional(isRecord),
  cpuSeconds: optional(Number.isFinite),
};

export async function readManifest(folder: string): Promise<Manifest> {
  const refuse = (problem: string) => new GpuNativeError(CODE, `${folder} ${problem}`);
  const path = join(folder, MANIFEST);
  const text = await readTextFile(path, 16, CODE).catch((error) => {
    if (!['ENOENT', 'ENOTDIR'].includes(error.cause?.code)) throw error;
    const exists = error.cause.code === 'ENOTDIR' || statSync(folder, { throwIfNoEntry: false });
    throw refuse(
      exists ? `is not a recording: it is no folder with a ${MANIFEST}` : 'does not exist',
    );
  });
  let manifest: unknown;
  try {
    manifest = JSON.parse(text);
  } catch (error) {
    throw refuse(`is damaged: ${MANIFEST} is not JSON (${messageOf(error)})`);
  }
  if (!isRecord(manifest) || manifest.format !== FORMAT)
    throw refuse(`is not a recording: its ${MANIFEST} is not ours`);
  if (Number(manifest.version) > VERSION)
    throw refuse(
      `has format ${manifest.version}, and this release reads up to ${VERSION}; upgrade gpu-native`,
    );
  for (const [name, check] of Object.entries(CHECKS)) {
    if (!check(manifest[name])) throw refuse(`is damaged: ${MANIFEST} has no valid ${name}`);
  }
  return manifest as unknown as Manifest;
}
