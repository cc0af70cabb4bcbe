import type { BatchObservableCallback, Meter, Observable } from '@opentelemetry/api';
import type { CollectionResult, MetricProducer } from '@opentelemetry/sdk-metrics';
import { libraryMetrics } from './catalog/index.js';
import type { Metric } from './catalog/metric.js';
import { GpuNativeError, messageOf } from './core/errors.js';
import type { Collector } from './core/types.js';
import { markedPoints } from './exporters/marked-points.js';
import { toScopeMetrics, valueTypeOf } from './exporters/metric-data.js';

type Resource = CollectionResult['resourceMetrics']['resource'];

function resourceOf(attributes: Resource['attributes']): Resource {
  return {
    attributes,
    merge: (other) => resourceOf({ ...attributes, ...other?.attributes }),
    getRawAttributes: () => Object.entries(attributes),
  };
}

/**
 * For a metric reader's `metricProducers`. Each collection is one read, and a series that ends is
 * gone from the next. Points are always cumulative. It never throws: errors are in the result.
 */
export function metricProducer(collector: Collector): MetricProducer {
  return {
    async collect() {
      try {
        const snapshot = await collector.read();
        const scopeMetrics = toScopeMetrics(markedPoints(snapshot));
        return {
          resourceMetrics: { resource: resourceOf(snapshot.resource), scopeMetrics },
          errors: [],
        };
      } catch (error) {
        return { resourceMetrics: { resource: resourceOf({}), scopeMetrics: [] }, errors: [error] };
      }
    },
  };
}

function createInstrument(meter: Meter, metric: Metric): Observable {
  const options = {
    description: metric.description,
    unit: metric.unit,
    valueType: valueTypeOf(metric),
  };
  try {
    if (metric.kind === 'counter') return meter.createObservableCounter(metric.name, options);
    if (metric.kind === 'updown') return meter.createObservableUpDownCounter(metric.name, options);
    return meter.createObservableGauge(metric.name, options);
  } catch (cause) {
    throw new GpuNativeError(
      'ERR_GPU_NATIVE_FAULT',
      `cannot register ${metric.name}: ${messageOf(cause)}`,
      { cause },
    );
  }
}

/**
 * Registers an observable instrument for each metric but the histograms, which the API cannot
 * observe. Returns a function that undoes it. Under cumulative temporality the SDK goes on exporting
 * a series that has ended, so prefer `metricProducer` where you build the reader.
 */
export function bindMeter(collector: Collector, meter: Meter): () => void {
  const instruments = new Map(
    libraryMetrics
      .filter(({ kind }) => kind !== 'histogram')
      .map((metric) => [metric.name, createInstrument(meter, metric)]),
  );
  const observe: BatchObservableCallback = async (result) => {
    for (const { name, value, attributes } of markedPoints(await collector.read())) {
      const instrument = instruments.get(name);
      if (instrument && value !== undefined) result.observe(instrument, value, attributes);
    }
  };
  const observed = [...instruments.values()];
  meter.addBatchObservableCallback(observe, observed);
  return () => meter.removeBatchObservableCallback(observe, observed);
}
