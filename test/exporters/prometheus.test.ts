import { expect, test } from 'vitest';
import { catalog } from '../../lib/catalog/index.js';
import { prometheusName } from '../../lib/catalog/prometheus-names.js';
import { renderPrometheus } from '../../lib/exporters/prometheus-text.js';
import { MOST_NUMBER_BYTES, writeNumber } from '../../lib/exporters/write-number.js';
import { openDemo } from '../support/collect.js';

const linesOf = async (replay, options = {}) =>
  renderPrometheus(await (await openDemo({ gpus: 1, ...replay }, options)).read())
    .toString()
    .split('\n');

test.for([
  ['hw.power', 'hw_power_watts'],
  ['hw.energy', 'hw_energy_joules_total'],
  ['hw.temperature', 'hw_temperature_celsius'],
  ['hw.gpu.utilization', 'hw_gpu_utilization_ratio'],
  ['hw.fan.speed_ratio', 'hw_fan_speed_ratio'],
  ['hw.fan.speed', 'hw_fan_speed_rpm'],
  ['hw.status', 'hw_status'],
  ['hw.errors', 'hw_errors_total'],
  ['hw.gpu.memory.usage', 'hw_gpu_memory_usage_bytes'],
  ['hw.gpu.nvlink.bandwidth.limit', 'hw_gpu_nvlink_bandwidth_limit_bytes_per_second'],
  ['system.cpu.time', 'system_cpu_time_seconds_total'],
])('%s is %s', ([name, expected]) => {
  expect(prometheusName(catalog.get(name))).toBe(expected);
});

test('no two metrics share a Prometheus name', () => {
  expect(new Set([...catalog.values()].map(prometheusName)).size).toBe(catalog.size);
});

test('numbers parse back to themselves', () => {
  let seed = 1;
  const random = () => {
    seed = (seed * 48271) % 2147483647;
    return seed / 2147483647;
  };
  const edges = [
    0,
    1,
    0.001,
    0.1,
    0.999,
    0.9999999,
    1e9,
    1e9 - 1,
    1e9 + 1,
    2 ** 53 - 1,
    2 ** 53,
    2 ** 64,
    1e21,
    5e-324,
    -1.5,
    -0.0000012345678901234567,
    999_999_999_999.999,
  ];
  const randoms = Array.from({ length: 200_000 }, (_, i) => {
    const value = random() * 10 ** Math.floor(random() * 20 - 3);
    return i % 5 === 4 ? value : Number(value.toFixed(i % 5));
  });
  const out = Buffer.alloc(MOST_NUMBER_BYTES + 1);
  const wrong = [...edges, ...randoms].filter(
    (value) => out.toString('latin1', 1, writeNumber(out, 1, value)) !== String(value),
  );
  expect(wrong).toEqual([]);
});

test('outside text is escaped, and label names are made valid', async () => {
  const resourceAttributes = { 'a.b': 'line\nbreak', 'a-b': 'x', '9lives': 'é' };
  const lines = await linesOf({ set: { name: 'A "B" \\ C' } }, { resourceAttributes });
  expect(lines.find((line) => line.startsWith('hw_power_watts'))).toContain(
    'hw_name="A \\"B\\" \\\\ C"',
  );
  expect(lines.find((line) => line.startsWith('target_info'))).toMatch(
    /^target_info\{key_9lives="é",a_b="x;line\\nbreak",.*gpu_native_replay="demo"/,
  );
});

test('an unknown value has no line, and a metric with no value has no header', async () => {
  const lines = await linesOf({ set: { 'power.draw.instant': 1e20, 'temperature.memory': 0 } });
  expect(lines.filter((line) => /hw_power_instant|NaN/.test(line))).toEqual([]);
  expect(lines.filter((line) => line.startsWith('hw_temperature_celsius'))).toHaveLength(1);
});

test("a histogram's buckets are cumulative", async () => {
  const lines = await linesOf({ faults: [{ call: 'nvmlDeviceGetPowerUsage', delayMs: 12 }] });
  const valueAfter = (suffix: string) =>
    Number(
      lines
        .find((line) => line.startsWith(`gpu_native_read_duration_seconds_${suffix} `))
        .split(' ')[1],
    );
  expect(['bucket{le="0.01"}', 'bucket{le="+Inf"}', 'count'].map(valueAfter)).toEqual([0, 2, 2]);
  expect(valueAfter('sum')).toBeGreaterThan(0.024);
});
