// The thread that encodes and sends OTLP, through OpenTelemetry's own exporters. They take headers,
// certificates, compression and timeouts from the standard OTEL_* variables.

import { createRequire } from 'node:module';
import { parentPort, workerData } from 'node:worker_threads';
import type { PushMetricExporter, ScopeMetrics } from '@opentelemetry/sdk-metrics';
import { messageOf } from '../core/errors.js';
import { Frame } from '../core/frame.js';
import { Layout } from '../core/layout.js';
import { Plan } from '../core/plan.js';
import { Deltas } from './deltas.js';
import { toScopeMetrics } from './metric-data.js';
import type { OtlpJob, OtlpOutcome, OtlpTarget } from './otlp.js';
import { checkOtlpVariables } from './otlp-variables.js';

const PACKAGES = {
  grpc: '@opentelemetry/exporter-metrics-otlp-grpc',
  'http/protobuf': '@opentelemetry/exporter-metrics-otlp-proto',
  'http/json': '@opentelemetry/exporter-metrics-otlp-http',
};

// They are CommonJS. Importing them would scan each file a second time, for megabytes more.
const require = createRequire(import.meta.url);
const {
  defaultResource,
  resourceFromAttributes,
}: typeof import('@opentelemetry/resources') = require('@opentelemetry/resources');
const {
  AggregationTemporality,
  DataPointType,
  InstrumentType,
}: typeof import('@opentelemetry/sdk-metrics') = require('@opentelemetry/sdk-metrics');

const { diag, DiagLogLevel }: typeof import('@opentelemetry/api') = require('@opentelemetry/api');

const warnings = checkOtlpVariables();
const keep = (...parts: unknown[]) => void warnings.push(parts.map(messageOf).join(' '));
diag.setLogger(
  { error: keep, warn: keep, info: keep, debug: keep, verbose: keep },
  DiagLogLevel.WARN,
);

const { protocol, url }: OtlpTarget = workerData;
const { OTLPMetricExporter } = require(PACKAGES[protocol]);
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

function answer(failure?: string): void {
  parentPort?.postMessage({ failure, warnings: warnings.splice(0) } satisfies OtlpOutcome);
  // An export leaves megabytes of garbage, and this thread has nothing else to do until the next.
  globalThis.gc?.();
}

parentPort?.on('message', (job: OtlpJob) => {
  send(job).then(
    () => answer(),
    (error) => answer(messageOf(error)),
  );
});
answer();
