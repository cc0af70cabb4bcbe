// Reads a recording's folder. What is damaged costs only itself.

import { createReadStream, existsSync, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { systemMessage } from '../core/errors.js';
import type { CollectorEvent, Series } from '../core/types.js';
import { Pairing, type Span, type Step } from '../marks/pairing.js';
import { type Mark, SKIP_REASONS, type SkipReason, toMark } from '../marks/protocol.js';
import { readStream } from '../recording/arrow.js';
import { EVENTS, type Manifest, SAMPLES, STREAM_EXTENSION } from '../recording/format.js';
import { readManifest } from '../recording/manifest.js';
import type { Interval } from './intervals.js';
import { Readings } from './readings.js';
import { runNamer } from './runs.js';
import { sum } from './statistics.js';
import { count } from './units.js';

export interface RecordedSeries extends Series {
  readonly readings: Readings;
}

/** The share of a task that is done. */
export type Progress = (task: string, share: number) => void;

export class Recording {
  spans: Span[] = [];
  steps: Step[] = [];
  instants: Mark[] = [];
  readonly events: CollectorEvent[] = [];
  readonly skippedMarks: Partial<Record<SkipReason, number>> = {};
  readonly damage: string[] = [];
  /** Spans that were open when the recording ended. */
  cutSpans = 0;
  rows = 0;
  lost = 0;
  readonly #series = new Map<string, RecordedSeries>();
  #latest: number;

  private constructor(readonly manifest: Manifest) {
    this.#latest = manifest.startTime;
  }

  static async load(folder: string, progress: Progress = () => {}): Promise<Recording> {
    const recording = new Recording(await readManifest(folder));
    const names = existsSync(join(folder, SAMPLES)) ? readdirSync(join(folder, SAMPLES)) : [];
    const streams = names
      .filter((name) => name.endsWith(STREAM_EXTENSION) && !name.startsWith('.'))
      .sort((a, b) => Number.parseInt(a, 10) - Number.parseInt(b, 10))
      .map((name) => join(SAMPLES, name));
    const sizeOf = (name: string) =>
      statSync(join(folder, name), { throwIfNoEntry: false })?.size ?? 0;
    const total = sum([...streams, EVENTS].map(sizeOf));
    let done = 0;
    const advance = (bytes: number) => {
      done += bytes;
      progress('reading', done / total);
    };
    const noteDamage = (name: string) => (error: unknown) =>
      recording.damage.push(`${name} is read only in part: ${systemMessage(error)}`);

    for (const name of streams)
      await recording.#readSamples(join(folder, name), advance).catch(noteDamage(name));
    const missing = (recording.manifest.rows ?? 0) - recording.rows;
    if (missing > 0) recording.damage.push(`its samples lack ${count(missing, 'row')}`);
    if (recording.complete || sizeOf(EVENTS) > 0)
      await recording.#readEvents(join(folder, EVENTS), advance).catch(noteDamage(EVENTS));
    return recording;
  }

  get complete(): boolean {
    return this.manifest.endTime !== undefined;
  }

  get whole(): Interval {
    const { startTime, endTime = this.#latest } = this.manifest;
    return { start: startTime, end: Math.max(startTime, endTime) };
  }

  get series(): RecordedSeries[] {
    return [...this.#series.values()];
  }

  #readSamples(path: string, progress: (bytes: number) => void): Promise<void> {
    return readStream(path, {
      progress,
      begin: ({ hz, attributes: shared, series }) => {
        const all = series.map((one) => {
          const attributes = { ...shared, ...one.attributes };
          const key = one.name + JSON.stringify(attributes, Object.keys(attributes).sort());
          const known = this.#series.get(key) ?? { ...one, attributes, readings: new Readings(hz) };
          this.#series.set(key, known);
          return known.readings;
        });
        return (columns) => {
          const times = columns[0]!;
          for (const [index, readings] of all.entries()) readings.add(times, columns[index + 1]!);
          this.rows += times.length;
          this.#latest = Math.max(this.#latest, times.at(-1) || 0);
        };
      },
    });
  }

  async #readEvents(path: string, progress: (bytes: number) => void): Promise<void> {
    const pairing = new Pairing({
      span: (span) => this.spans.push(span),
      step: (step) => this.steps.push(step),
      instant: (mark) => this.instants.push(mark),
      skipped: (reason, number) => {
        this.skippedMarks[reason] = (this.skippedMarks[reason] ?? 0) + number;
      },
    });
    let unreadable = 0;
    const input = createReadStream(path).on('data', (bytes) => progress(bytes.length));
    const lines = createInterface({ input, crlfDelay: Infinity }).on('line', (line) => {
      try {
        if (line.trim() !== '') this.#take(JSON.parse(line.trim()), pairing);
      } catch {
        unreadable++;
      }
    });
    await new Promise((resolve, reject) => lines.on('close', resolve).on('error', reject));
    this.cutSpans = pairing.cutShort(this.whole.end);
    const name = runNamer(this.steps);
    [this.spans, this.steps, this.instants] = [
      this.spans.map(name),
      this.steps.map(name),
      this.instants.map(name),
    ];
    if (unreadable > 0) throw new Error(`${count(unreadable, 'line')} cannot be understood`);
  }

  /** Throws at an event that is not of its type's form. Types of later releases are passed over. */
  #take(event: Record<string, unknown>, pairing: Pairing): void {
    const number = (name: string) => {
      const value = event[name];
      if (typeof value !== 'number') throw new Error(`${name} is no number`);
      return value;
    };
    const time = number('time');
    const reason = SKIP_REASONS.find((known) => known === event.reason);
    if (event.type === 'mark') {
      pairing.mark(toMark(event, time)!, number('connection'));
      this.#latest = Math.max(this.#latest, time);
    } else if (event.type === 'disconnect') pairing.disconnected(number('connection'), time);
    else if (event.type === 'skipped' && reason) pairing.skipped(reason, number('count'));
    else if (event.type === 'lost') this.lost += number('count');
    else if (typeof event.message === 'string')
      this.events.push(event as unknown as CollectorEvent);
  }
}
