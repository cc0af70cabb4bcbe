import { GpuNativeError } from '../core/errors.js';
import { readTextFile } from '../core/text-file.js';
import type { PlayedMachine } from './fields.js';
import { machineFromNvml, NVML_TITLE } from './nvml-section.js';
import { Malformed, Sections } from './sections.js';
import { machineFromSmi } from './smi-sections.js';

const MOST_MIB = 16;

function parseCapture(text: string, state: string): PlayedMachine {
  const sections = new Sections(text);
  const answers = sections.linesOf(state, NVML_TITLE);
  if (answers) return machineFromNvml(answers);
  if (state === 'load' && sections.linesOf('idle', NVML_TITLE))
    throw new Malformed('it has no half under load; `gpu-native capture --load` makes one');
  return machineFromSmi(sections, state);
}

export async function loadCapture(path: string, state: 'idle' | 'load'): Promise<PlayedMachine> {
  const text = await readTextFile(path, MOST_MIB, 'ERR_GPU_NATIVE_INVALID_CAPTURE');
  try {
    return parseCapture(text, state);
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    throw new GpuNativeError('ERR_GPU_NATIVE_INVALID_CAPTURE', `${path}: ${error.message}`);
  }
}
