import { createHash } from 'node:crypto';
import type { Loop } from './fields.js';

const STEPS = 600;

/** Values spread evenly from `least` to `most`, the same whenever `sequence` is. */
export function randomLoop(sequence: string, least: number, most: number, stepMs: number): Loop {
  const bytes = createHash('shake128', { outputLength: STEPS * 4 })
    .update(sequence)
    .digest();
  const share = (step: number) => bytes.readUInt32LE(step * 4) / (2 ** 32 - 1);
  return {
    stepMs,
    values: Array.from({ length: STEPS }, (_, step) => least + share(step) * (most - least)),
  };
}
