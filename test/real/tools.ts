import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../support/files.js';

/** A file that `npm run tools` installs. Without it the test is skipped, or in CI fails. */
export function tool(path: string, skip: (note: string) => void): string {
  const file = join(root, '.tools', path);
  const note = `${file} is missing; run \`npm run tools\``;
  if (!existsSync(file) && process.env.CI) throw new Error(note);
  if (!existsSync(file)) skip(note);
  return file;
}
