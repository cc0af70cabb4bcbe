import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { root } from '../support/files.js';

type Skip = (note: string) => void;

/** A file that `npm run tools` installs. Without it the test is skipped, or in CI fails. */
export function tool(path: string, skip: Skip): string {
  return required(join(root, '.tools', path), skip);
}

/** The same for a program on the PATH. */
export function program(name: string, skip: Skip): string {
  return required(
    process.env.PATH.split(':')
      .map((folder) => join(folder, name))
      .find(existsSync) ?? name,
    skip,
  );
}

function required(file: string, skip: Skip): string {
  const note = `${file} is missing; run \`npm run tools\``;
  if (!existsSync(file) && process.env.CI) throw new Error(note);
  if (!existsSync(file)) skip(note);
  return file;
}
