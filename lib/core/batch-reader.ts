import type { Engine, ReadResult } from './addon.js';
import { GpuNativeError, messageOf } from './errors.js';
import { allocateRing, RingCursor, type Rows } from './ring.js';

const FIRST_RING_BYTES = 512 * 1024;

/** Asks the engine for one row of every reader. One read at a time. */
export class BatchReader {
  readonly #engine: Engine;
  #cursor: RingCursor;
  #resolve: ((result: ReadResult) => void) | undefined;

  constructor(engine: Engine) {
    this.#engine = engine;
    this.#cursor = this.#useRing(FIRST_RING_BYTES);
  }

  async read(timeoutMs: number): Promise<ReadResult & { rows: Rows[] }> {
    for (;;) {
      const result = await this.#request(timeoutMs);
      if (result.neededBytes === undefined) return { ...result, rows: this.#cursor.drain() };
      this.#cursor = this.#useRing(result.neededBytes * 2);
    }
  }

  /** The engine's answer to the read in flight. */
  deliver(result: ReadResult): void {
    this.#engine.keepAlive(false);
    this.#resolve?.(result);
  }

  #request(timeoutMs: number): Promise<ReadResult> {
    try {
      this.#engine.read(timeoutMs);
    } catch (cause) {
      throw new GpuNativeError('ERR_GPU_NATIVE_FAULT', `cannot read: ${messageOf(cause)}`, {
        cause,
      });
    }
    this.#engine.keepAlive(true);
    return new Promise((resolve) => {
      this.#resolve = resolve;
    });
  }

  #useRing(bytes: number): RingCursor {
    const buffer = allocateRing(bytes);
    this.#engine.useReadRing(new Float64Array(buffer));
    return new RingCursor(buffer);
  }
}
