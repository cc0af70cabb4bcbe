import { GpuNativeError, invalidOption, quote } from './core/errors.js';
import type { Frame } from './core/frame.js';
import type { Collector, Snapshot } from './core/types.js';
import { registryMetrics } from './exporters/prom-client.js';
import { CONTENT_TYPE, renderPrometheus } from './exporters/prometheus-text.js';

/** The `Content-Type` of what `renderMetrics` returns. */
export const contentType: string = CONTENT_TYPE;

/** The text that `gpu-native serve` sends, for any HTTP server. */
export function renderMetrics(snapshot: Snapshot): string {
  // Not instanceof: each CommonJS entry has its own copy of the class.
  if (!(snapshot as Partial<Frame> | undefined)?.plan) {
    throw invalidOption(
      `renderMetrics needs the result of await collector.read(), not ${quote(snapshot)}`,
    );
  }
  return renderPrometheus(snapshot as Frame).toString();
}

/** What is used of prom-client's `Registry`. */
export interface Registry {
  registerMetric(metric: never): void;
  getSingleMetric(name: string): unknown;
  removeSingleMetric(name: string): void;
}

/**
 * Adds every metric to a prom-client registry. Each scrape is one read, and a series that ends is
 * gone from the next. Returns a function that undoes it.
 */
export function registerMetrics(collector: Collector, registry: Registry): () => void {
  if (typeof collector?.read !== 'function' || typeof registry?.registerMetric !== 'function')
    throw invalidOption(
      'registerMetrics needs the result of await open(), and a prom-client registry',
    );
  const metrics = new Map(registryMetrics(collector).map((metric) => [metric.name, metric]));
  const taken = [...metrics.keys()].find((name) => registry.getSingleMetric(name));
  if (taken) {
    throw new GpuNativeError(
      'ERR_GPU_NATIVE_FAULT',
      `cannot register ${taken}: the registry already has it`,
    );
  }
  for (const metric of metrics.values()) registry.registerMetric(metric as never);
  return () => {
    for (const [name, metric] of metrics) {
      if (registry.getSingleMetric(name) === metric) registry.removeSingleMetric(name);
    }
  };
}
