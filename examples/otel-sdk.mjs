// GPU metrics inside an OpenTelemetry SDK application. Try: node otel-sdk.mjs --demo

import {
  ConsoleMetricExporter,
  MeterProvider,
  PeriodicExportingMetricReader,
} from '@opentelemetry/sdk-metrics';
import { open } from 'gpu-native';
import { metricProducer } from 'gpu-native/otel';

const collector = await open({ replay: { demo: process.argv.includes('--demo') } });

const reader = new PeriodicExportingMetricReader({
  exporter: new ConsoleMetricExporter(),
  metricProducers: [metricProducer(collector)],
});
const provider = new MeterProvider({ readers: [reader] });

provider.getMeter('trainer').createCounter('trainer.batches').add(1);

// Shutting down exports once more, so the collector closes after it.
await provider.shutdown();
await collector.close();
