import { PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import { resourceFromAttributes } from '@opentelemetry/resources';
import Benchmark from 'benchmark';
import { resolveConfig } from '../lib/config/resolve.js';
import { startWithoutFault } from '../lib/core/start.js';
import { toScopeMetrics } from '../lib/exporters/metric-data.js';
import { renderPrometheus } from '../lib/exporters/prometheus-text.js';
import type { Result } from './measure.js';

// The fewest of the demo's GPUs that have 5,000 series.
const GPUS = 27;

function meanMs(work: () => unknown): number {
  const benchmark = new Benchmark(work, { maxTime: 2 }).run();
  if (benchmark.error) throw benchmark.error;
  return benchmark.stats.mean * 1e3;
}

export async function* render(): AsyncIterable<Result> {
  await using collector = await startWithoutFault(
    resolveConfig({ hostMetrics: false, 'replay.demo': true, 'replay.gpus': GPUS }),
  );
  const frame = await collector.read();
  const points = frame.points();
  const metrics = {
    resource: resourceFromAttributes(frame.resource),
    scopeMetrics: toScopeMetrics(points),
  };
  const serializer = new PrometheusSerializer();

  const [ours, peer] = [
    meanMs(() => renderPrometheus(frame)),
    meanMs(() => serializer.serialize(metrics)),
  ];
  const detail = `${ours.toFixed(2)} ms and ${peer.toFixed(1)} ms for ${points.length} series`;
  yield { name: 'rendering: time / PrometheusSerializer', value: ours / peer, atMost: 0.1, detail };
}
