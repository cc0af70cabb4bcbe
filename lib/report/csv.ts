// The report's figures, with one row for each of the recording, a span name or a job's steps, and each GPU.

import { printable } from '../core/printable.js';
import type { Usage } from './gpu.js';
import type { Report, SharedUsage, Timing } from './types.js';

type Cell = string | number | null | undefined;

const TIMING = ['meanSeconds', 'p50Seconds', 'p90Seconds', 'p99Seconds', 'maxSeconds'] as const;
const USAGE = [
  'energyJoules',
  'meanPowerWatts',
  'peakPowerWatts',
  'utilization',
  'peakMemoryBytes',
] as const;
const REASONS = ['power', 'thermal', 'hw_thermal', 'hw_slowdown', 'power_brake', 'sync_boost'];

function cell(value: Cell): string {
  if (typeof value !== 'string') return String(value ?? '');
  const text = printable(value);
  // A spreadsheet runs a cell that begins like a formula, quoted or not.
  const inert = /^\s*[=+\-@]/.test(text) ? `'${text}` : text;
  return /[",;]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}

export function* csvText(report: Report): Iterable<string> {
  const line = (cells: readonly Cell[]) => `${cells.map(cell).join(',')}\r\n`;
  const methods = new Map(report.devices.map(({ id, energyMethod }) => [id, energyMethod]));
  function* rowsOf(
    scope: string,
    name: Cell,
    all: SharedUsage & Partial<Timing> & { count?: number },
  ) {
    const usages: (Usage & { id: string })[] = [{ ...all, id: 'all' }, ...all.devices];
    for (const usage of usages) {
      yield line([
        ...[scope, name, usage.id, all.count, all.seconds],
        ...TIMING.map((field) => all[field]),
        ...USAGE.map((field) => usage[field]),
        methods.get(usage.id),
        ...REASONS.map((reason) => usage.throttledSeconds[reason]),
      ]);
    }
  }
  yield line([
    'scope',
    'name',
    'gpu',
    'count',
    'seconds',
    ...TIMING,
    ...USAGE,
    'energyMethod',
    ...REASONS.map((reason) => `throttledSeconds.${reason}`),
  ]);
  yield* rowsOf('recording', '', {
    ...report.total,
    seconds: report.seconds,
    devices: report.devices,
  });
  for (const steps of report.steps)
    yield* rowsOf('steps', [steps.job, steps.phase].filter(Boolean).join(' '), steps);
  for (const span of report.spans) yield* rowsOf('span', span.name, span);
}
