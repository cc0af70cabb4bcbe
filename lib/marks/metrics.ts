// The reader of `gen_ai.training.*` in `serve`.

import { JOB, RANK, SPAN_BOUNDS, SPAN_NAME } from '../catalog/training.js';
import { monotonicMs } from '../core/clock.js';
import type { ScriptReader } from '../core/collector.js';
import { Layout, type LayoutDescription } from '../core/layout.js';
import type { Rows } from '../core/ring.js';
import type { Attributes } from '../core/types.js';
import {
  type MarkSink,
  type Paired,
  Pairing,
  type Sender,
  type Span,
  type Step,
} from './pairing.js';
import { SKIP_REASONS, type SkipReason } from './protocol.js';

const MOST_ENTRIES = 1024;
// So that a scrape still sees a job's last checkpoint.
const LINGER_MS = 60_000;
// A channel has no connection whose end would say that its job is over.
const CHANNEL_LINGER_MS = 3_600_000;

interface Entry {
  readonly metrics: readonly string[];
  readonly attributes: Attributes;
  readonly values: number[];
  readonly connections: Set<Sender>;
  /** Counts once it has no connection. */
  expires: number;
}

const STEP_METRICS = ['gen_ai.training.step_duration_seconds', 'gen_ai.training.steps'];
const SPAN_METRICS = ['gen_ai.training.span.duration'];

export class MarkMetrics implements ScriptReader, Paired {
  readonly #pairing = new Pairing(this);
  readonly #entries = new Map<string, Entry>();
  readonly #skipped = new Map(SKIP_REASONS.map((reason) => [reason, 0]));
  #layout: Layout | undefined;

  constructor(private readonly now = monotonicMs) {}

  readonly sink: MarkSink = {
    mark: (mark, connection) => this.#pairing.mark(mark, connection),
    skipped: (reason, count) => this.skipped(reason, count),
    disconnected: (connection, time) => {
      this.#pairing.disconnected(connection, time);
      for (const entry of this.#entries.values()) {
        if (entry.connections.delete(connection)) this.#keepFor(entry, LINGER_MS);
      }
    },
  };

  step({ job, rank, start, end }: Step, sender: Sender): void {
    const values = this.#valuesOf(STEP_METRICS, { [JOB]: job, [RANK]: rank }, sender, () => [
      Number.NaN,
      0,
    ]);
    if (!values) return;
    if (start !== undefined) values[0] = (end - start) / 1e3;
    values[1]!++;
  }

  span({ job, name, start, end }: Span, sender: Sender): void {
    const empty = () => new Array<number>(SPAN_BOUNDS.length + 2).fill(0);
    const values = this.#valuesOf(SPAN_METRICS, { [JOB]: job, [SPAN_NAME]: name }, sender, empty);
    if (!values) return;
    const seconds = (end - start) / 1e3;
    values[SPAN_BOUNDS.filter((bound) => seconds > bound).length]!++;
    values[SPAN_BOUNDS.length + 1]! += seconds;
  }

  skipped(reason: SkipReason, count: number): void {
    this.#skipped.set(reason, this.#skipped.get(reason)! + count);
  }

  read(): Rows {
    this.#expire();
    this.#layout ??= new Layout(JSON.stringify(this.#describe()));
    const values = [...this.#entries.values()].flatMap((entry) => entry.values);
    return {
      layout: this.#layout,
      lost: 0,
      times: Float64Array.of(monotonicMs()),
      values: new Float64Array([...this.#skipped.values(), ...values]),
    };
  }

  #valuesOf(
    metrics: readonly string[],
    attributes: Partial<Attributes>,
    sender: Sender,
    empty: () => number[],
  ): number[] | undefined {
    const key = metrics[0] + JSON.stringify(attributes);
    if (!this.#entries.has(key)) {
      if (this.#entries.size === MOST_ENTRIES) return void this.skipped('limit', 1);
      // What is undefined is left out when the layout becomes JSON.
      const entry = { metrics, attributes: attributes as Attributes, values: empty() };
      this.#entries.set(key, { ...entry, connections: new Set(), expires: 0 });
      this.#layout = undefined;
    }
    const entry = this.#entries.get(key)!;
    if (typeof sender === 'number') entry.connections.add(sender);
    else this.#keepFor(entry, CHANNEL_LINGER_MS);
    return entry.values;
  }

  #keepFor(entry: Entry, milliseconds: number): void {
    entry.expires = Math.max(entry.expires, this.now() + milliseconds);
  }

  #expire(): void {
    const before = this.#entries.size;
    for (const [key, { connections, expires }] of this.#entries) {
      if (connections.size === 0 && this.now() > expires) this.#entries.delete(key);
    }
    if (this.#entries.size === before) return;
    this.#layout = undefined;
    this.#pairing.keepNames(
      [...this.#entries.values()].flatMap(
        ({ attributes }) => attributes[SPAN_NAME]?.toString() ?? [],
      ),
    );
  }

  #describe(): LayoutDescription {
    const series: LayoutDescription['series'] = SKIP_REASONS.map((reason) => [
      'gpu_native.marks.skipped',
      { reason },
    ]);
    for (const { metrics, attributes } of this.#entries.values()) {
      for (const metric of metrics) series.push([metric, attributes]);
    }
    return { reader: 'marks', shared: {}, series, offered: [], lacking: {}, dropped: 0 };
  }
}
