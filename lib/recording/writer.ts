import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { invalidOption } from '../core/errors.js';
import type { Attributes, Segment, Series } from '../core/types.js';
import { encodeBatch, encodeSchema } from './arrow.js';
import { Disk } from './disk.js';
import {
  EVENTS,
  MANIFEST,
  type Manifest,
  type RecordedEvent,
  SAMPLES,
  STREAM_EXTENSION,
  type StreamInfo,
} from './format.js';

const hasCode = (error: unknown, code: string) => (error as NodeJS.ErrnoException).code === code;

/** Refuses a folder that holds anything. */
export function assertUnused(folder: string): void {
  let used: boolean;
  try {
    used = readdirSync(folder).length > 0;
  } catch (error) {
    used = hasCode(error, 'ENOTDIR');
  }
  if (used) throw invalidOption(`${folder} is not an empty folder, and is not overwritten`);
}

/** Node's own recursive mkdir never returns where the kernel answers ENOENT for good, as /proc does. */
function makeWithParents(folder: string): void {
  if (existsSync(folder)) return;
  makeWithParents(dirname(folder));
  try {
    mkdirSync(folder);
  } catch (error) {
    if (!hasCode(error, 'EEXIST')) throw error;
  }
}

/** Makes the given folder, or else one named after the time. Of two that race for one, one fails. */
export function claimFolder(given: string | undefined): string {
  const local = new Date(Date.now() - new Date().getTimezoneOffset() * 60_000);
  const stem = `gpu-native-${local.toISOString().slice(0, 19).replace(/[-:]/g, '').replace('T', '-')}`;
  for (let attempt = 1; ; attempt++) {
    const folder = given ?? (attempt === 1 ? stem : `${stem}-${attempt}`);
    try {
      if (given === undefined) mkdirSync(folder);
      else makeWithParents(resolve(folder));
      mkdirSync(join(folder, SAMPLES));
      return folder;
    } catch (error) {
      if (given !== undefined || !hasCode(error, 'EEXIST')) throw error;
    }
  }
}

function describe(reader: string, hz: number, series: readonly Series[]): StreamInfo {
  const only = (attributes: Attributes, wanted: boolean) =>
    Object.fromEntries(Object.entries(attributes).filter(([key]) => shared.has(key) === wanted));
  const first = series[0]?.attributes ?? {};
  const shared = new Set(
    Object.keys(first).filter((key) =>
      series.every(({ attributes }) => attributes[key] === first[key]),
    ),
  );
  return {
    reader,
    hz,
    attributes: only(first, true),
    series: series.map((one) => ({ ...one, attributes: only(one.attributes, false) })),
  };
}

interface Stream {
  readonly path: string;
  readonly schema: Buffer;
  /** The segments' series for which `slots` holds. */
  readonly series: readonly Series[];
  readonly slots: readonly number[];
}

/** A watch: its rate, the series to keep, and what corrects its times. */
export interface Feed {
  readonly id: number;
  hzOf(reader: string): number;
  keeps(series: Series): boolean;
  readonly shiftMs: number;
}

export class RecordingWriter {
  rows = 0;
  lost = 0;
  readonly #disk: Disk;
  readonly #streams = new Map<string, Stream>();
  #files = 0;
  #events = '';

  constructor(
    readonly folder: string,
    onFailure: (message: string) => void,
  ) {
    this.#disk = new Disk(onFailure);
  }

  manifest(manifest: Manifest): void {
    this.#disk.replace(join(this.folder, MANIFEST), `${JSON.stringify(manifest, null, 2)}\n`);
  }

  /** It is written at the next flush. */
  event(event: RecordedEvent): void {
    this.#events += `${JSON.stringify(event)}\n`;
  }

  samples(feed: Feed, segment: Segment): void {
    const { path, slots } = this.#streamFor(feed, segment);
    if (slots.length === 0) return;
    const { reader, count, lost, series, values } = segment;
    const times = segment.times.map((time) => time + feed.shiftMs);
    const columns = slots.map((slot) => {
      const column = new Float64Array(count);
      for (let row = 0; row < count; row++) column[row] = values[row * series.length + slot]!;
      return column;
    });
    this.#disk.append(path, encodeBatch([times, ...columns]));
    this.rows += count;
    this.lost += lost;
    if (lost > 0) this.event({ type: 'lost', time: times[0]!, reader, count: lost });
  }

  flush(): void {
    this.#disk.append(join(this.folder, EVENTS), Buffer.from(this.#events));
    this.#events = '';
  }

  /** A network file system may report a failure only now. */
  closeFiles(): void {
    for (const { path } of this.#streams.values()) this.#disk.close(path);
    this.#disk.close(join(this.folder, EVENTS));
  }

  /** Resolves when all so far is with the kernel. */
  idle(): Promise<void> {
    return this.#disk.idle();
  }

  /** An Arrow stream has one schema, so a reader whose series change goes on in a new file. */
  #streamFor(feed: Feed, { reader, series }: Segment): Stream {
    const key = `${feed.id} ${reader}`;
    const current = this.#streams.get(key);
    if (current?.series === series) return current;

    const slots = [...series.keys()].filter((slot) => feed.keeps(series[slot]!));
    const schema = encodeSchema(
      describe(
        reader,
        feed.hzOf(reader),
        slots.map((slot) => series[slot]!),
      ),
    );
    let path = current?.path ?? '';
    if (!current?.schema.equals(schema)) {
      if (current) this.#disk.close(path);
      const name = `${String(this.#files++).padStart(4, '0')}-${reader.replace(/[^\w-]+/g, '-').slice(0, 60)}`;
      path = join(this.folder, SAMPLES, name + STREAM_EXTENSION);
      if (slots.length > 0) this.#disk.append(path, schema);
    }
    const stream = { path, schema, series, slots };
    this.#streams.set(key, stream);
    return stream;
  }
}
