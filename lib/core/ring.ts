// The reading half of the ring protocol. native/core/ring.h has the format, and the memory ordering
// that makes it hold on arm64.

import { TextDecoder } from 'node:util';
import { Layout } from './layout.js';

const HEAD = 0;
const TAIL = 1;
const CONTROL_WORDS = 2;
const HEADER_WORDS = 3;
const LAYOUT_FLAG = 0x8000_0000;

export function allocateRing(dataBytes: number): SharedArrayBuffer {
  return new SharedArrayBuffer((CONTROL_WORDS + Math.ceil(dataBytes / 8)) * 8);
}

/** Consecutive rows of one reader and layout. */
export interface Rows {
  readonly layout: Layout;
  readonly lost: number;
  /** Monotonic milliseconds. */
  readonly times: Float64Array;
  readonly values: Float64Array;
}

interface Stream {
  layout?: Layout;
  layoutId: number;
  nextRow: number;
}

interface Run {
  layout: Layout;
  lost: number;
  starts: number[];
}

// Replaces bytes that are not UTF-8.
const decoder = new TextDecoder();

export class RingCursor {
  readonly #control: BigUint64Array;
  readonly #data: Float64Array;
  readonly #streams = new Map<number, Stream>();
  #position = 0;

  constructor(buffer: SharedArrayBuffer) {
    this.#control = new BigUint64Array(buffer, 0, CONTROL_WORDS);
    this.#data = new Float64Array(buffer, CONTROL_WORDS * 8);
  }

  drain(): Rows[] {
    const words = this.#copyUnread();
    return this.#findRuns(words).map((run) => extract(run, words));
  }

  #copyUnread(): Float64Array {
    const head = Number(Atomics.load(this.#control, HEAD));
    const from = Math.max(this.#position, Number(Atomics.load(this.#control, TAIL)));
    if (from >= head) return new Float64Array(0);

    const copy = new Float64Array(head - from);
    const start = from % this.#data.length;
    const beforeWrap = this.#data.subarray(start, start + copy.length);
    copy.set(beforeWrap);
    copy.set(this.#data.subarray(0, copy.length - beforeWrap.length), beforeWrap.length);

    // Must be a read-modify-write: a load would not wait for the copy.
    const tail = Number(Atomics.add(this.#control, TAIL, 0n));
    this.#position = head;
    return copy.subarray(Math.max(0, tail - from));
  }

  #findRuns(words: Float64Array): Run[] {
    const halves = new Uint32Array(words.buffer, words.byteOffset, words.length * 2);
    const runs: Run[] = [];
    const openRuns = new Map<Stream, Run>();
    for (
      let at = 0;
      at < words.length;
      at += Math.max(HEADER_WORDS, halves[at * 2]! % LAYOUT_FLAG)
    ) {
      const streamId = halves[at * 2 + 1]!;
      const layoutId = halves[at * 2 + 2]!;
      const numberOrBytes = halves[at * 2 + 3]!;
      const stream = this.#stream(streamId);

      if (halves[at * 2]! >= LAYOUT_FLAG) {
        if (numberOrBytes === 0) this.#streams.delete(streamId);
        else if (layoutId !== stream.layoutId) {
          const offset = words.byteOffset + (at + HEADER_WORDS) * 8;
          stream.layout = new Layout(
            decoder.decode(new Uint8Array(words.buffer, offset, numberOrBytes)),
          );
          stream.layoutId = layoutId;
        }
      } else if (stream.layout && layoutId === stream.layoutId) {
        // Rows whose layout was overwritten are skipped, and so show as a gap in the numbers.
        let run = openRuns.get(stream);
        if (run?.layout !== stream.layout) {
          run = { layout: stream.layout, lost: 0, starts: [] };
          openRuns.set(stream, run);
          runs.push(run);
        }
        run.lost += (numberOrBytes - stream.nextRow) >>> 0;
        run.starts.push(at);
        stream.nextRow = (numberOrBytes + 1) >>> 0;
      }
    }
    return runs;
  }

  #stream(id: number): Stream {
    let stream = this.#streams.get(id);
    if (!stream) {
      stream = { layoutId: 0, nextRow: 0 };
      this.#streams.set(id, stream);
    }
    return stream;
  }
}

function extract({ layout, lost, starts }: Run, words: Float64Array): Rows {
  const { width } = layout;
  const times = new Float64Array(starts.length);
  const values = new Float64Array(starts.length * width);
  for (let row = 0; row < starts.length; row++) {
    const first = starts[row]! + HEADER_WORDS;
    times[row] = words[first - 1]!;
    if (width > 16) values.set(words.subarray(first, first + width), row * width);
    else for (let slot = 0; slot < width; slot++) values[row * width + slot] = words[first + slot]!;
  }
  return { layout, lost, times, values };
}
