// From points to the data model of OpenTelemetry's SDK, without loading the SDK.

import type { HrTime } from '@opentelemetry/api';
import type { DataPoint, Histogram, MetricData, ScopeMetrics } from '@opentelemetry/sdk-metrics';
import { catalog } from '../catalog/index.js';
import type { Metric } from '../catalog/metric.js';
import type { Point } from '../core/types.js';

export const SCOPE_VERSION = '1.0.0';

// The values of the SDK's enums.
const DATA_POINT_TYPES = { histogram: 0, gauge: 2, counter: 3, updown: 3 };
const CUMULATIVE = 1;
const INT = 0;
const DOUBLE = 1;

/** Sums of bytes and of things are integers, as in the semantic conventions. */
export function valueTypeOf({ kind, unit }: Metric): number {
  return (kind === 'counter' || kind === 'updown') && unit !== 's' && unit !== 'J' ? INT : DOUBLE;
}

function toHrTime(milliseconds: number): HrTime {
  const seconds = Math.floor(milliseconds / 1e3);
  return [seconds, Math.min(999_999, Math.round((milliseconds - seconds * 1e3) * 1e3)) * 1e3];
}

function toDataPoint(point: Point): DataPoint<number | Histogram> {
  const endTime = toHrTime(point.time);
  const startTime = point.startTime === undefined ? endTime : toHrTime(point.startTime);
  const { attributes } = point;
  if (point.kind !== 'histogram') return { startTime, endTime, attributes, value: point.value };
  const buckets = { boundaries: [...point.bounds], counts: [...point.counts] };
  return { startTime, endTime, attributes, value: { buckets, sum: point.sum, count: point.count } };
}

function toMetricData(metric: Metric, dataPoints: DataPoint<number | Histogram>[]): MetricData {
  const { name, description, unit, kind } = metric;
  return {
    descriptor: { name, description, unit, valueType: valueTypeOf(metric) },
    aggregationTemporality: CUMULATIVE,
    dataPointType: DATA_POINT_TYPES[kind],
    ...((kind === 'counter' || kind === 'updown') && { isMonotonic: kind === 'counter' }),
    dataPoints,
  } as MetricData;
}

export function toScopeMetrics(points: readonly Point[]): ScopeMetrics[] {
  const scopes = new Map<string, ScopeMetrics>();
  let name: string | undefined;
  let dataPoints: DataPoint<number | Histogram>[] = [];
  for (const point of points) {
    if (point.name !== name) {
      name = point.name;
      dataPoints = [];
      const metric = catalog.get(name)!;
      const scope = scopes.get(metric.group.scope) ?? {
        scope: { name: metric.group.scope, version: SCOPE_VERSION },
        metrics: [],
      };
      scopes.set(metric.group.scope, scope);
      scope.metrics.push(toMetricData(metric, dataPoints));
    }
    dataPoints.push(toDataPoint(point));
  }
  return [...scopes.values()];
}
