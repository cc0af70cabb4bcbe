import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { currentSurface, SURFACE_FILE } from '../scripts/surface.js';

const promised = readFileSync(SURFACE_FILE, 'utf8').split('\n').filter(Boolean);
const current = await currentSurface();

test('no type, flag, variable or metric that was promised is removed or changed', () => {
  expect(promised.filter((line) => !current.includes(line))).toEqual([]);
});

test('what is new is listed; `npm run surface` adds it', () => {
  expect(current.filter((line) => !promised.includes(line))).toEqual([]);
});
