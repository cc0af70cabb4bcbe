import { gpuMetrics } from './gpu.js';
import { hostMetrics, processMetrics } from './host.js';
import type { Metric, MetricGroup } from './metric.js';
import { ownMetrics } from './own.js';

export const metricGroups: readonly MetricGroup[] = [
  gpuMetrics,
  hostMetrics,
  processMetrics,
  ownMetrics,
];

/** Every metric by name, in the order in which they are shown. */
export const catalog: ReadonlyMap<string, Metric> = new Map(
  metricGroups.flatMap((group) =>
    group.metrics.map((row) => [row.name, { ...row, group }] as const),
  ),
);
