import { type FileHandle, open, rename, rm, writeFile } from 'node:fs/promises';
import { systemMessage } from '../core/errors.js';

const MOST_WAITING_MIB = 64;

interface OpenFile {
  readonly handle: FileHandle;
  size: number;
}

/** Writes in order and off the event loop. After the first failure it writes nothing more. */
export class Disk {
  readonly #files = new Map<string, OpenFile>();
  #queue = Promise.resolve();
  #waitingBytes = 0;
  #failed = false;

  constructor(private readonly onFailure: (message: string) => void) {}

  /** Creates the file at first, and refuses one that exists. */
  append(path: string, bytes: Buffer): void {
    this.#waitingBytes += bytes.length;
    if (this.#waitingBytes > MOST_WAITING_MIB * 2 ** 20)
      this.#fail(`the disk is ${MOST_WAITING_MIB} MiB behind`);
    this.#inTurn(path, async () => {
      const file = this.#files.get(path) ?? { handle: await open(path, 'wx'), size: 0 };
      this.#files.set(path, file);
      try {
        await file.handle.writeFile(bytes);
      } catch (error) {
        // Half a batch would make other readers refuse the file.
        await (file.size > 0 ? file.handle.truncate(file.size) : rm(path)).catch(() => {});
        throw error;
      }
      file.size += bytes.length;
      this.#waitingBytes -= bytes.length;
    });
  }

  close(path: string): void {
    this.#inTurn(path, async () => {
      await this.#files.get(path)?.handle.close();
      this.#files.delete(path);
    });
  }

  /** The file is always either the old text or the new. */
  replace(path: string, text: string): void {
    this.#inTurn(path, async () => {
      try {
        await writeFile(`${path}.new`, text);
        await rename(`${path}.new`, path);
      } finally {
        await rm(`${path}.new`, { force: true });
      }
    });
  }

  idle(): Promise<void> {
    return this.#queue;
  }

  #inTurn(path: string, work: () => Promise<void>): void {
    if (this.#failed) return;
    this.#queue = this.#queue
      .then(() => (this.#failed ? undefined : work()))
      .catch((error) => this.#fail(`cannot write ${path}: ${systemMessage(error)}`));
  }

  #fail(message: string): void {
    if (this.#failed) return;
    this.#failed = true;
    this.onFailure(message);
  }
}
