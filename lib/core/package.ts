import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';

export { version } from '../../package.json';

/** The folder of package.json, whether this code runs from dist/ or from lib/. */
export function packageRoot(): string {
  const parent = dirname(dirname(fileURLToPath(import.meta.url)));
  return existsSync(join(parent, 'package.json')) ? parent : dirname(parent);
}
