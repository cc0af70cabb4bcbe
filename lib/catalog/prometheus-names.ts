// OpenTelemetry's standard translation to Prometheus, for the units that the catalog has.

import type { MetricRow } from './metric.js';

const UNIT_WORDS: Readonly<Record<string, string>> = {
  s: 'seconds',
  By: 'bytes',
  'By/s': 'bytes_per_second',
  W: 'watts',
  J: 'joules',
  Cel: 'celsius',
  Hz: 'hertz',
};

export const PROMETHEUS_TYPES = {
  gauge: 'gauge',
  updown: 'gauge',
  counter: 'counter',
  histogram: 'histogram',
} as const;

export function prometheusLabel(name: string): string {
  return name.replace(/[^a-zA-Z0-9]+/g, '_').replace(/^\d/, 'key_$&');
}

function unitWord({ unit, kind }: MetricRow): string {
  if (unit === '1') return kind === 'gauge' ? 'ratio' : '';
  return unit.startsWith('{') ? '' : (UNIT_WORDS[unit] ?? unit);
}

export function prometheusName(metric: MetricRow): string {
  const base = prometheusLabel(metric.name);
  const unit = unitWord(metric);
  const withUnit = unit === '' || base.endsWith(`_${unit}`) ? base : `${base}_${unit}`;
  return metric.kind === 'counter' ? `${withUnit}_total` : withUnit;
}
