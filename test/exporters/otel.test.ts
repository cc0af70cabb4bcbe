import { ValueType } from '@opentelemetry/api';
import { PrometheusSerializer } from '@opentelemetry/exporter-prometheus';
import {
  AggregationTemporality,
  DataPointType,
  MeterProvider,
  MetricReader,
} from '@opentelemetry/sdk-metrics';
import { expect, test } from 'vitest';
import { bindMeter, metricProducer } from '../../lib/otel.js';
import { openDemo } from '../support/collect.js';
import { installDriver } from '../support/driver.js';

class Reader extends MetricReader {
  async onShutdown() {}
  async onForceFlush() {}
}

function sdk(options = {}) {
  const reader = new Reader(options);
  const meter = new MeterProvider({ readers: [reader] }).getMeter('host-application');
  const metric = async (name: string) =>
    (await reader.collect()).resourceMetrics.scopeMetrics
      .flatMap(({ metrics }) => metrics)
      .find(({ descriptor }) => descriptor.name === name);
  const values = async (name: string) => (await metric(name))?.dataPoints.map(({ value }) => value);
  return { reader, meter, metric, values };
}

const machine = { gpus: 2, set: { 'power.draw': 300 } };
const withOneLost = { ...machine, faults: [{ gpu: 1, error: 15 }] };

test("metricProducer gives the SDK's own types, which its serializer takes", async () => {
  const { reader, metric } = sdk({ metricProducers: [metricProducer(await openDemo(machine))] });
  expect(await metric('hw.power')).toMatchObject({
    dataPointType: DataPointType.GAUGE,
    descriptor: { unit: 'W', valueType: ValueType.DOUBLE },
  });
  expect(await metric('hw.energy')).toMatchObject({
    dataPointType: DataPointType.SUM,
    isMonotonic: true,
    aggregationTemporality: AggregationTemporality.CUMULATIVE,
  });
  expect(await metric('hw.gpu.memory.usage')).toMatchObject({
    isMonotonic: false,
    descriptor: { valueType: ValueType.INT },
  });
  expect((await metric('gpu_native.read.duration')).dataPointType).toBe(DataPointType.HISTOGRAM);
  const [point] = (await metric('hw.power')).dataPoints;
  expect(Math.abs(point.endTime[0] * 1000 + point.endTime[1] / 1e6 - Date.now())).toBeLessThan(
    10_000,
  );
  expect(point.attributes['gpu_native.replay']).toBe('demo');
  expect(new PrometheusSerializer().serialize((await reader.collect()).resourceMetrics)).toMatch(
    /^hw_power\{.*\} 300$/m,
  );
});

test('metricProducer drops a series that has ended', async () => {
  const driver = await installDriver(machine);
  const { values } = sdk({ metricProducers: [metricProducer(await driver.open())] });
  expect(await values('hw.power')).toEqual([300, 300]);
  await driver.play(withOneLost);
  expect(await values('hw.power')).toEqual([300]);
});

test("a closed collector does not fail its host's collection", async () => {
  const collector = await openDemo(machine);
  const { reader, meter, values } = sdk({ metricProducers: [metricProducer(collector)] });
  meter.createCounter('requests').add(3);
  await collector.close();
  expect(await values('requests')).toEqual([3]);
  expect((await reader.collect()).errors).toMatchObject([{ code: 'ERR_GPU_NATIVE_CLOSED' }]);
});

test('bindMeter observes with one read, until it is undone', async () => {
  const driver = await installDriver(machine);
  const { meter, values, metric } = sdk();
  const unbind = bindMeter(await driver.open(), meter);
  const powerReads = () =>
    driver.takeCalls().filter((call) => call === '0 nvmlDeviceGetPowerUsage').length;
  powerReads();
  expect([await values('hw.power'), powerReads()]).toEqual([[300, 300], 1]);
  expect((await metric('hw.energy')).isMonotonic).toBe(true);
  unbind();
  powerReads();
  await values('hw.power');
  expect(powerReads()).toBe(0);
});

// The reason why docs/api.md prefers metricProducer. If this fails, the SDK has been fixed.
test('with bindMeter the SDK goes on exporting a series that has ended', async () => {
  const driver = await installDriver(machine);
  const { meter, values } = sdk();
  bindMeter(await driver.open(), meter);
  await values('hw.power');
  await driver.play(withOneLost);
  expect(await values('hw.power')).toEqual([300, 300]);
});

test('an instrument that cannot be registered is a fault', async () => {
  const collector = await openDemo(machine);
  const meter = {
    createObservableUpDownCounter() {
      throw new Error('refused');
    },
  };
  expect(() => bindMeter(collector, meter)).toThrow(
    expect.objectContaining({
      code: 'ERR_GPU_NATIVE_FAULT',
      message: 'cannot register hw.status: refused',
    }),
  );
});
