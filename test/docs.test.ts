import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { GENERATED_PAGES, regenerate } from '../scripts/generated-docs.js';
import { root } from './support/files.js';

test.for(GENERATED_PAGES)('%s is current; `npm run docs` writes it', (path) => {
  const page = readFileSync(join(root, path), 'utf8');
  expect(page).toContain('<!-- generated: ');
  expect(page).toBe(regenerate(page));
});
