// Our metrics as the objects that a prom-client registry holds. prom-client itself is not loaded.

import { libraryMetrics } from '../catalog/index.js';
import type { Metric } from '../catalog/metric.js';
import { PROMETHEUS_TYPES, prometheusLabel, prometheusName } from '../catalog/prometheus-names.js';
import type { Collector, Point } from '../core/types.js';
import { markedPoints } from './marked-points.js';

interface Sample {
  readonly value: number;
  readonly labels: Readonly<Record<string, string | number>>;
  readonly metricName?: string;
}

function samplesOf(point: Point, name: string): Sample[] {
  const labels = Object.fromEntries(
    Object.entries(point.attributes).map(([key, value]) => [prometheusLabel(key), value]),
  );
  if (point.kind !== 'histogram') return [{ value: point.value, labels }];
  let below = 0;
  return [
    ...point.counts.map((count, i) => {
      below += count;
      const le = point.bounds[i] ?? '+Inf';
      return { metricName: `${name}_bucket`, value: below, labels: { ...labels, le } };
    }),
    { metricName: `${name}_sum`, value: point.sum, labels },
    { metricName: `${name}_count`, value: point.count, labels },
  ];
}

type PointsByMetric = ReadonlyMap<string, readonly Point[]>;

/** A registry asks all its metrics at once, and they share one read. */
function sharedRead(collector: Collector): () => Promise<PointsByMetric> {
  let reading: Promise<PointsByMetric> | undefined;
  const read = async () => {
    const byMetric = new Map<string, Point[]>();
    // A closed collector must not fail the scrape of the host's other metrics.
    for (const point of await collector.read().then(markedPoints, () => [])) {
      if (!byMetric.get(point.name)?.push(point)) byMetric.set(point.name, [point]);
    }
    reading = undefined;
    return byMetric;
  };
  return () => (reading ??= read());
}

export class RegistryMetric {
  /** An OpenMetrics registry takes `_total` off it. */
  name: string;
  readonly help: string;
  readonly type: string;
  readonly aggregator = 'first';

  constructor(
    private readonly metric: Metric,
    private readonly read: () => Promise<PointsByMetric>,
  ) {
    this.name = prometheusName(metric);
    this.help = metric.description;
    this.type = PROMETHEUS_TYPES[metric.kind];
  }

  async get(): Promise<object> {
    const { name, help, type, aggregator } = this;
    const points = (await this.read()).get(this.metric.name) ?? [];
    const values = points.flatMap((point) => samplesOf(point, name));
    return { name, help, type, aggregator, values };
  }

  /** The machine's counters are not ours to reset. */
  reset(): void {}
}

export function registryMetrics(collector: Collector): RegistryMetric[] {
  const read = sharedRead(collector);
  return libraryMetrics.map((metric) => new RegistryMetric(metric, read));
}
