import { expect, test } from 'vitest';
import { attributesIn, metricIn, receiveGrpc, receiveHttp } from '../support/otlp-receivers.js';
import { run, serve } from '../support/processes.js';
import { tool } from './tools.js';

const DECODE = `
import base64, sys
from google.protobuf.json_format import MessageToJson
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
print(MessageToJson(ExportMetricsServiceRequest.FromString(base64.b64decode(sys.stdin.read()))))
`;

test.for([
  ['grpc', receiveGrpc],
  ['http/protobuf', receiveHttp],
])(
  "what is sent over %s decodes with OpenTelemetry's own schema",
  async ([protocol, receive], { skip }) => {
    const python = tool('python/bin/python', skip);
    const receiver = await receive();
    const started = Date.now();
    const server = await serve(
      ['--demo', '--gpus', '2', '--set', 'power.draw=250.5', '--set', 'memory.total=81559'],
      {
        OTEL_EXPORTER_OTLP_ENDPOINT: receiver.url,
        OTEL_EXPORTER_OTLP_HEADERS: 'x-token=secret',
        // gRPC is the default.
        ...(protocol !== 'grpc' && { OTEL_EXPORTER_OTLP_PROTOCOL: protocol }),
      },
    );
    await expect.poll(() => receiver.requests.length).toBe(1);
    expect(await server.stop()).toBe(0);
    expect(receiver.requests.map(({ headers }) => headers['x-token'])).toEqual([
      'secret',
      'secret',
    ]);

    const request = JSON.parse(
      (await run(python, ['-c', DECODE], {}, receiver.requests[1].body.toString('base64'))).stdout,
    );
    expect(attributesIn(request.resourceMetrics[0].resource)['gpu_native.replay']).toEqual({
      stringValue: 'demo',
    });
    const power = metricIn(request, 'hw.power');
    expect(power).toMatchObject({
      scope: { name: 'otelcol.gpu.collector', version: '1.0.0' },
      unit: 'W',
      gauge: { dataPoints: [{ asDouble: 250.5 }, { asDouble: 250.5 }] },
    });
    expect(attributesIn(power.gauge.dataPoints[1])).toMatchObject({
      'gpu.index': { intValue: '1' },
      'hw.vendor': { stringValue: 'nvidia' },
    });
    const time = Number(power.gauge.dataPoints[0].timeUnixNano) / 1e6;
    expect(time > started && time < Date.now()).toBe(true);

    const energy = metricIn(request, 'hw.energy').sum;
    expect(energy).toMatchObject({
      isMonotonic: true,
      aggregationTemporality: 'AGGREGATION_TEMPORALITY_CUMULATIVE',
    });
    expect(Number(energy.dataPoints[0].startTimeUnixNano) / 1e6).toBeLessThan(started);
    const memory = metricIn(request, 'hw.gpu.memory.limit').sum;
    expect([memory.isMonotonic, memory.dataPoints[0].asInt]).toEqual([
      undefined,
      String(81_559 * 2 ** 20),
    ]);
    expect(metricIn(request, 'system.cpu.time').scope.name).toBe('otelcol.system');
    const [reads] = metricIn(request, 'gpu_native.read.duration').histogram.dataPoints;
    expect([reads.count, reads.bucketCounts.length - reads.explicitBounds.length]).toEqual([
      '3',
      1,
    ]);
  },
);
