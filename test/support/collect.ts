import { onTestFinished } from 'vitest';
import { type Collector, type Options, open, type Snapshot } from '../../lib/index.js';

export async function openForTest(options: Options = {}): Promise<Collector> {
  const collector = await open(options);
  onTestFinished(() => collector.close());
  return collector;
}

/** The demo's GPUs and nothing else. */
export function openDemo(replay: Options['replay'] = {}, options: Options = {}) {
  return openForTest({ hostMetrics: false, ...options, replay: { demo: true, ...replay } });
}

type Where = Record<string, string | number | undefined>;

export function pointsOf(snapshot: Pick<Snapshot, 'points'>, name: string, where: Where = {}) {
  const matches = (attributes) =>
    Object.entries(where).every(([key, value]) => attributes[key] === value);
  return snapshot.points().filter((point) => point.name === name && matches(point.attributes));
}

export function valuesOf(snapshot: Pick<Snapshot, 'points'>, name: string, where: Where = {}) {
  return pointsOf(snapshot, name, where).map(({ value }) => value);
}

/** The value of the one matching point, or undefined if there is none. */
export function valueIn(snapshot: Pick<Snapshot, 'points'>, name: string, where: Where = {}) {
  const values = valuesOf(snapshot, name, where);
  if (values.length > 1) throw new Error(`${values.length} points of ${name} match`);
  return values[0];
}

/** Each GPU's `hw.state`, in the order of their indexes. */
export function statesOf(snapshot: Pick<Snapshot, 'points'>) {
  return pointsOf(snapshot, 'hw.status')
    .filter(({ value }) => value === 1)
    .sort((a, b) => Number(a.attributes['gpu.index']) - Number(b.attributes['gpu.index']))
    .map(({ attributes }) => attributes['hw.state']);
}

export function featureOf(collector: Collector, name: string) {
  return collector.features().find((feature) => feature.name === name);
}
