import { catalog } from '../catalog/index.js';
import { originOf } from '../catalog/metric.js';
import type { Point } from '../core/types.js';

const keyOf = ({ name, attributes }: Point) => name + JSON.stringify(attributes);
const accumulates = ({ kind }: Point) => kind === 'counter' || kind === 'histogram';

function difference(point: Point, before: Point): Point {
  const startTime = before.time;
  if (point.kind !== 'histogram')
    return { ...point, startTime, value: point.value - (before.value ?? 0) };
  if (before.kind !== 'histogram') return point;
  const counts = point.counts.map((count, i) => count - (before.counts[i] ?? 0));
  return {
    ...point,
    startTime,
    counts,
    sum: point.sum - before.sum,
    count: point.count - before.count,
  };
}

// How many exports a series may miss and still go on from where it was.
const MOST_MISSED = 10;

/** Turns counters and histograms into their change since the last export that arrived. */
export class Deltas {
  readonly #baselines = new Map<string, { point: Point; missed: number }>();

  /**
   * A series seen for the first time gives no point, since its total may have been sent by an
   * earlier run, unless it is this run that counts it.
   */
  from(points: readonly Point[]): Point[] {
    return points.flatMap((point) => {
      if (!accumulates(point)) return [point];
      const before = this.#baselines.get(keyOf(point))?.point;
      if (!before)
        return originOf(catalog.get(point.name)!, point.attributes) === 'open' ? [point] : [];
      return [before.startTime === point.startTime ? difference(point, before) : point];
    });
  }

  /** Call it with the same points once they have arrived. */
  commit(points: readonly Point[]): void {
    for (const [key, baseline] of this.#baselines) {
      if (++baseline.missed > MOST_MISSED) this.#baselines.delete(key);
    }
    for (const point of points.filter(accumulates))
      this.#baselines.set(keyOf(point), { point, missed: 0 });
  }
}
