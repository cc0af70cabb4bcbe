import { existsSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { onTestFinished } from 'vitest';

export const root = resolve(import.meta.dirname, '../..');

/** A folder that is removed when the test ends. */
export function scratch(): string {
  const folder = mkdtempSync(join(tmpdir(), 'gpu-native-test-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Writes in place, as the kernel's files change under a descriptor that stays open. */
export function writeTree(folder: string, files: Record<string, string | Buffer>): string {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), content);
  }
  return folder;
}

export function scratchFile(name: string, content: string | Buffer): string {
  return join(writeTree(scratch(), { [name]: content }), name);
}

const publicData = resolve(root, process.env.GPU_NATIVE_TEST_DATA ?? '../shared/data');

/** A folder of public data that is not part of the project. The test is skipped without it. */
export function dataFolder(name: string, skip: (note: string) => void): string {
  const folder = join(publicData, name);
  if (!existsSync(folder)) skip(`${folder} is absent`);
  return folder;
}
