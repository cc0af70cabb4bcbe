import { collectDefaultMetrics, Gauge, Registry } from 'prom-client';
import { expect, test } from 'vitest';
import { contentType, registerMetrics, renderMetrics } from '../../lib/prometheus.js';
import { openDemo } from '../support/collect.js';
import { installDriver } from '../support/driver.js';

const samples = (text: string, name: string) =>
  text.split('\n').filter((line) => line.startsWith(`${name}{`) || line.startsWith(`${name} `));
const values = (text: string, name: string) =>
  samples(text, name).map((line) => Number(line.split(' ').at(-1)));

test('renderMetrics gives text of the type that prom-client names', async () => {
  const collector = await openDemo({ gpus: 2, set: { 'power.draw': 300 } });
  expect(values(renderMetrics(await collector.read()), 'hw_power_watts')).toEqual([300, 300]);
  expect(contentType).toBe(Registry.PROMETHEUS_CONTENT_TYPE);
  expect(() => renderMetrics(collector.read())).toThrow(/await collector.read/);
});

test("a registry serves the same series as our own renderer, beside the host's", async () => {
  const set = { name: 'A "quoted" \\ GPU', 'power.draw': 300 };
  const collector = await openDemo({ gpus: 2, set }, { hostMetrics: true });
  const registry = new Registry();
  collectDefaultMetrics({ register: registry });
  registerMetrics(collector, registry);
  const [text, ours] = [await registry.metrics(), renderMetrics(await collector.read())];

  const names = (of: string) => new Set(of.match(/^(hw|gpu_native|system_mem)\w+/gm));
  expect(names(text)).toEqual(names(ours));
  expect(values(text, 'hw_power_watts')).toEqual([300, 300]);
  expect(samples(text, 'hw_power_watts')[0]).toContain('hw_name="A \\"quoted\\" \\\\ GPU"');
  expect(samples(text, 'hw_power_watts')[0]).toContain('gpu_native_replay="demo"');
  expect(text).toContain('# TYPE hw_energy_joules_total counter');
  expect(text).toContain('nodejs_version_info');
});

test('a scrape is one read, and buckets are cumulative', async () => {
  const registry = new Registry();
  registerMetrics(await openDemo({ gpus: 1 }), registry);
  const [first, second] = [await registry.metrics(), await registry.metrics()];
  const [reads] = values(second, 'gpu_native_read_duration_seconds_count');
  expect(values(first, 'gpu_native_read_duration_seconds_count')).toEqual([reads - 1]);
  const buckets = values(second, 'gpu_native_read_duration_seconds_bucket');
  expect([buckets, buckets.at(-1)]).toEqual([buckets.toSorted((a, b) => a - b), reads]);
});

test('in OpenMetrics a counter has _total once, and can still be removed', async () => {
  const registry = new Registry(Registry.OPENMETRICS_CONTENT_TYPE);
  const unregister = registerMetrics(await openDemo({ gpus: 1 }), registry);
  await registry.metrics();
  const text = await registry.metrics();
  expect(text).toContain('# TYPE hw_energy_joules counter');
  expect(samples(text, 'hw_energy_joules_total')).toHaveLength(1);
  unregister();
  expect(registry.getMetricsAsArray()).toEqual([]);
});

test("a lost GPU's series end, and a closed collector does not fail the scrape", async () => {
  const driver = await installDriver({ gpus: 2 });
  const collector = await driver.open();
  const registry = new Registry();
  new Gauge({ name: 'own', help: 'own', registers: [registry] }).set(7);
  registerMetrics(collector, registry);
  const powers = async () => values(await registry.metrics(), 'hw_power_watts').length;
  expect(await powers()).toBe(2);
  await driver.play({ gpus: 2, faults: [{ gpu: 1, error: 15 }] });
  await expect.poll(powers).toBe(1);
  await collector.close();
  expect([await powers(), values(await registry.metrics(), 'own')]).toEqual([0, [7]]);
});

test('a name that is taken is refused, and nothing is registered', async () => {
  const registry = new Registry();
  new Gauge({ name: 'system_uptime_seconds', help: 'own', registers: [registry] });
  const collector = await openDemo();
  expect(() => registerMetrics(collector, registry)).toThrow(/system_uptime_seconds/);
  expect(() => registerMetrics(Promise.resolve(collector), registry)).toThrow(/await open/);
  expect(registry.getMetricsAsArray()).toHaveLength(1);
});
