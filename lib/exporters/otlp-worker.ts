// The thread that encodes and sends OTLP, through OpenTelemetry's own exporters. They take headers,
// certificates, compression and timeouts from the standard OTEL_* variables.

import { parentPort, workerData } from 'node:worker_threads';
import { defaultResource, resourceFromAttributes } from '@opentelemetry/resources';
import {
  AggregationTemporality,
  DataPointType,
  InstrumentType,
  type PushMetricExporter,
  type ScopeMetrics,
} from '@opentelemetry/sdk-metrics';
import { messageOf } from '../core/errors.js';
import { Frame } from '../core/frame.js';
import { Layout } from '../core/layout.js';
import { Plan } from '../core/plan.js';
import { Deltas } from './deltas.js';
import { toScopeMetrics } from './metric-data.js';
import type { OtlpJob, OtlpOutcome, OtlpTarget } from './otlp.js';

const PACKAGES = {
  grpc: () => import('@opentelemetry/exporter-metrics-otlp-grpc'),
  'http/protobuf': () => import('@opentelemetry/exporter-metrics-otlp-proto'),
  'http/json': () => import('@opentelemetry/exporter-metrics-otlp-http'),
};

const { protocol, url }: OtlpTarget = workerData;
const { OTLPMetricExporter } = await PACKAGES[protocol]();
const exporter: PushMetricExporter = new OTLPMetricExporter({ url });
const wantsDeltas =
  exporter.selectAggregationTemporality?.(InstrumentType.OBSERVABLE_COUNTER) ===
  AggregationTemporality.DELTA;
const deltas = wantsDeltas ? new Deltas() : undefined;
// Without its invented service name.
const { 'service.name': _, ...sdkAttributes } = defaultResource().attributes;

let plan = new Plan([]);

function markAsDeltas({ scope, metrics }: ScopeMetrics): ScopeMetrics {
  return {
    scope,
    metrics: metrics.map((metric) =>
      metric.dataPointType === DataPointType.SUM && !metric.isMonotonic
        ? metric
        : { ...metric, aggregationTemporality: AggregationTemporality.DELTA },
    ),
  };
}

async function send({ layouts, data }: OtlpJob): Promise<void> {
  if (layouts) {
    const known = new Map(plan.layouts.map((layout) => [layout.json, layout]));
    plan = new Plan(layouts.map((json) => known.get(json) ?? new Layout(json)));
  }
  const points = new Frame(plan, data).points();
  const scopeMetrics = deltas
    ? toScopeMetrics(deltas.from(points)).map(markAsDeltas)
    : toScopeMetrics(points);
  const resource = resourceFromAttributes({ ...sdkAttributes, ...data.resource });
  await new Promise<void>((resolve, reject) => {
    exporter.export({ resource, scopeMetrics }, ({ code, error }) =>
      code === 0 ? resolve() : reject(error ?? 'the export failed'),
    );
  });
  deltas?.commit(points);
}

const answer = (outcome: OtlpOutcome) => parentPort?.postMessage(outcome);

parentPort?.on('message', (job: OtlpJob) => {
  send(job).then(
    () => answer({}),
    (error) => answer({ failure: messageOf(error) }),
  );
});
answer({});
