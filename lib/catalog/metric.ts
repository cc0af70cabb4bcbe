export type MetricKind = 'gauge' | 'counter' | 'updown' | 'histogram';

/** Must: without it a fault is invisible. Should: it speeds up finding the cause. Nice: for an incident. */
export type Tier = 'must' | 'should' | 'nice';

export interface MetricRow {
  readonly name: string;
  readonly kind: MetricKind;
  /** UCUM, as in OpenTelemetry. */
  readonly unit: string;
  readonly tier: Tier;
  readonly description: string;
  /** Besides those of its group. A series may lack some of them. */
  readonly attributes: readonly string[];
  /** What a cumulative value counts from. The default is the machine's boot. */
  readonly since?: 'process' | 'open';
  /** The upper bounds of a histogram's buckets. */
  readonly bounds?: readonly number[];
}

export interface MetricGroup {
  readonly title: string;
  /** The OpenTelemetry instrumentation scope. */
  readonly scope: string;
  /** On every series of the group, where known. */
  readonly attributes: readonly string[];
  readonly metrics: readonly MetricRow[];
}

export interface Metric extends MetricRow {
  readonly group: MetricGroup;
}

/** What a cumulative series counts from. XIDs share `hw.errors`, but are counted by us. */
export function originOf(metric: MetricRow, attributes: object): 'boot' | 'process' | 'open' {
  return 'hw.gpu.xid' in attributes ? 'open' : (metric.since ?? 'boot');
}

const rowOf =
  (kind: MetricKind) =>
  (
    name: string,
    unit: string,
    tier: Tier,
    description: string,
    attributes: readonly string[] = [],
    more: Pick<MetricRow, 'since' | 'bounds'> = {},
  ): MetricRow => ({ name, kind, unit, tier, description, attributes, ...more });

export const gauge = rowOf('gauge');
export const counter = rowOf('counter');
export const updown = rowOf('updown');
export const histogram = rowOf('histogram');
