import { READ_DURATION_BOUNDS } from '../catalog/own.js';
import { monotonicMs } from './clock.js';
import { FEATURE_STATES } from './features.js';
import { Layout, type LayoutDescription } from './layout.js';
import type { Rows } from './ring.js';
import type { Feature } from './types.js';

/** The reader of `gpu_native.*`. It has no native part, but yields a row like any other. */
export class OwnMetrics {
  stuckReaders = 0;
  droppedEvents = 0;
  readonly #featureNames: readonly string[];
  readonly #readCounts = new Array<number>(READ_DURATION_BOUNDS.length + 1).fill(0);
  #readSeconds = 0;
  readonly #exportFailures = new Map<string, number>();
  #layout: Layout | undefined;

  constructor(featureNames: readonly string[]) {
    this.#featureNames = featureNames;
  }

  observeRead(seconds: number): void {
    const bucket = READ_DURATION_BOUNDS.filter((bound) => seconds > bound).length;
    this.#readCounts[bucket]!++;
    this.#readSeconds += seconds;
  }

  /** Counting 0 makes the series exist before the first failure. */
  countExportFailures(exporter: string, failures: number): void {
    if (!this.#exportFailures.has(exporter)) this.#layout = undefined;
    this.#exportFailures.set(exporter, (this.#exportFailures.get(exporter) ?? 0) + failures);
  }

  get layout(): Layout {
    this.#layout ??= new Layout(JSON.stringify(this.#describe()));
    return this.#layout;
  }

  /** `features` are in the order of the constructor's names. */
  read(features: readonly Feature[], droppedSeries: number): Rows {
    const values = [
      ...features.flatMap((feature) =>
        FEATURE_STATES.map((state) => Number(feature.state === state)),
      ),
      ...this.#readCounts,
      this.#readSeconds,
      this.stuckReaders,
      droppedSeries,
      this.droppedEvents,
      ...this.#exportFailures.values(),
    ];
    return {
      layout: this.layout,
      lost: 0,
      times: Float64Array.of(monotonicMs()),
      values: new Float64Array(values),
    };
  }

  #describe(): LayoutDescription {
    const series: LayoutDescription['series'] = [];
    for (const feature of this.#featureNames) {
      for (const state of FEATURE_STATES)
        series.push(['gpu_native.feature.state', { feature, state }]);
    }
    for (const name of ['read.duration', 'readers.stuck', 'series.dropped', 'events.dropped']) {
      series.push([`gpu_native.${name}`, {}]);
    }
    for (const exporter of this.#exportFailures.keys())
      series.push(['gpu_native.export.failures', { exporter }]);
    return { reader: 'gpu-native', shared: {}, series, offered: [], lacking: {}, dropped: 0 };
  }
}
