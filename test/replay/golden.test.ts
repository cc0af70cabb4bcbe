import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { goldenCases, goldenText, UNREVIEWED } from '../../scripts/golden.js';

test.for(goldenCases())('$name gives its golden values', async ({ capture, golden }) => {
  expect(existsSync(golden), `${golden} is missing; \`npm run golden\` writes it`).toBe(true);
  const expected = readFileSync(golden, 'utf8');
  expect(expected.includes(UNREVIEWED), `${golden} has not been reviewed`).toBe(false);
  expect(await goldenText(capture)).toBe(expected);
});
