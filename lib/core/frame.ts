import type { Entry, Plan } from './plan.js';
import type { Attributes, Point, Snapshot } from './types.js';

/** A snapshot's numbers, apart from its plan, so that they can be posted to a worker. */
export interface FrameData {
  readonly time: number;
  readonly resource: Attributes;
  /** By layout. */
  readonly times: Float64Array;
  /** By slot. */
  readonly values: Float64Array;
  /** By slot, for series that are not gauges. */
  readonly startTimes: Float64Array;
}

/** A snapshot as exporters see it: arrays in the order of a plan. */
export class Frame implements Snapshot {
  readonly time: number;
  readonly resource: Attributes;
  readonly #plan: Plan;
  readonly #data: FrameData;

  constructor(plan: Plan, data: FrameData) {
    this.time = data.time;
    this.resource = data.resource;
    this.#plan = plan;
    this.#data = data;
  }

  get plan(): Plan {
    return this.#plan;
  }

  get data(): FrameData {
    return this.#data;
  }

  points(): Point[] {
    const points: Point[] = [];
    for (const { entries } of this.#plan.families) {
      for (const entry of entries) {
        if (Number.isFinite(this.#data.values[entry.slot])) points.push(this.#point(entry));
      }
    }
    return points;
  }

  #point({ column, layoutIndex, slot }: Entry): Point {
    const { name, kind, unit, attributes } = column.series;
    const { values, times, startTimes } = this.#data;
    const time = times[layoutIndex]!;
    if (kind === 'gauge') return { name, kind, unit, attributes, time, value: values[slot]! };

    const startTime = startTimes[slot]!;
    if (kind !== 'histogram')
      return { name, kind, unit, attributes, time, startTime, value: values[slot]! };

    const bounds = [...(column.metric.bounds ?? [])];
    const counts = [...values.subarray(slot, slot + bounds.length + 1)];
    const sum = values[slot + counts.length]!;
    const count = counts.reduce((total, bucket) => total + bucket, 0);
    return { name, kind, unit, attributes, time, startTime, bounds, counts, sum, count };
  }
}
