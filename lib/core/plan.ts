import { catalog } from '../catalog/index.js';
import type { Metric } from '../catalog/metric.js';
import type { Column, Layout } from './layout.js';

export interface Entry {
  readonly column: Column;
  /** Which of the plan's layouts it is in. */
  readonly layoutIndex: number;
  /** Its first slot among the rows of all layouts, laid end to end. */
  readonly slot: number;
}

export interface Family {
  readonly metric: Metric;
  readonly entries: readonly Entry[];
}

/**
 * The series of a snapshot, each once, by metric. A plan lasts until a layout changes, so exporters
 * key their caches on it.
 */
export class Plan {
  readonly families: readonly Family[];
  readonly width: number;
  /** Series that readers left out, or that repeat an earlier one. */
  readonly dropped: number;

  constructor(readonly layouts: readonly Layout[]) {
    const byMetric = new Map<Metric, Entry[]>([...catalog.values()].map((metric) => [metric, []]));
    const seen = new Set<string>();
    let width = 0;
    let dropped = 0;
    for (const [layoutIndex, layout] of layouts.entries()) {
      for (const column of layout.columns) {
        if (seen.has(column.key)) dropped++;
        else byMetric.get(column.metric)?.push({ column, layoutIndex, slot: width + column.slot });
        seen.add(column.key);
      }
      width += layout.width;
      dropped += layout.dropped;
    }
    this.families = [...byMetric]
      .filter(([, entries]) => entries.length > 0)
      .map(([metric, entries]) => ({ metric, entries }));
    this.width = width;
    this.dropped = dropped;
  }

  isFor(layouts: readonly Layout[]): boolean {
    return (
      layouts.length === this.layouts.length &&
      layouts.every((layout, i) => layout === this.layouts[i])
    );
  }
}
