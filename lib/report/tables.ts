// A report as people read it, for the terminal and for the page.

import { replayNotice } from '../core/replay.js';
import type { Sensor, Usage } from './gpu.js';
import { groupBy, largest, mean } from './statistics.js';
import type { Report } from './types.js';
import { bytes, count, duration, energy, percent, power } from './units.js';

export interface Table {
  readonly title: string;
  readonly head: readonly string[];
  readonly rows: readonly (readonly string[])[];
}

const USAGE_HEAD = ['Energy', 'Mean power', 'Peak power', 'Busy', 'Peak memory', 'Throttled'];

function usageCells(usage: Usage): string[] {
  const throttles = Object.entries(usage.throttledSeconds).map(
    ([reason, seconds]) => `${reason} ${duration(seconds)}`,
  );
  return [
    energy(usage.energyJoules),
    power(usage.meanPowerWatts),
    power(usage.peakPowerWatts),
    percent(usage.utilization),
    bytes(usage.peakMemoryBytes),
    throttles.join(', ') || '-',
  ];
}

function gpuTable({ devices, total }: Report): Table {
  const rows = devices.map((device) => [
    `${device.index ?? device.id} ${device.name ?? ''}`.trim(),
    ...usageCells(device),
    device.energyMethod ?? '-',
  ]);
  if (devices.length > 1) rows.push(['All', ...usageCells(total), '-']);
  return { title: 'GPUs', head: ['GPU', ...USAGE_HEAD, 'Energy from'], rows };
}

function stepTable({ steps }: Report): Table {
  return {
    title: 'Steps',
    head: [
      'Job',
      'Phase',
      'Steps',
      'Ranks',
      'p50',
      'p90',
      'p99',
      'Longest',
      'Rank spread',
      'Energy a step',
      'Busy',
    ],
    rows: steps.map((job) => [
      job.job ?? '(unnamed)',
      job.phase ?? '-',
      String(job.count),
      String(job.ranks.length),
      ...[job.p50Seconds, job.p90Seconds, job.p99Seconds, job.maxSeconds].map(duration),
      job.ranks.length > 1 ? duration(job.spreadSeconds) : '-',
      energy(job.energyJoulesPerStep),
      percent(job.utilization),
    ]),
  };
}

function spanTable({ spans }: Report): Table {
  return {
    title: 'Spans',
    head: ['Name', 'Count', 'Time', 'Mean', ...USAGE_HEAD],
    rows: spans.map((span) => {
      const [joules = '', ...rest] = usageCells(span);
      const timing = [String(span.count), duration(span.seconds), duration(span.meanSeconds)];
      return [
        span.name,
        ...timing,
        span.tooShort && joules !== '-' ? `~${joules}` : joules,
        ...rest,
      ];
    }),
  };
}

function processTable({ process, seconds }: Report): Table {
  const head = ['CPU time', 'Mean cores', 'Peak memory', 'Read', 'Written', 'From disk', 'To disk'];
  if (!process) return { title: 'Process tree', head, rows: [] };
  const { cpuSeconds, peakMemoryBytes, readBytes, writtenBytes, diskReadBytes, diskWrittenBytes } =
    process;
  const sizes = [peakMemoryBytes, readBytes, writtenBytes, diskReadBytes, diskWrittenBytes].map(
    bytes,
  );
  const cores = cpuSeconds === null || seconds === 0 ? '-' : (cpuSeconds / seconds).toFixed(2);
  return { title: 'Process tree', head, rows: [[duration(cpuSeconds), cores, ...sizes]] };
}

function sensorTable({ devices }: Report): Table {
  const each = (sensors: readonly Sensor[], name: 'readings' | 'distinct') =>
    String(Math.round(mean(sensors.map((sensor) => sensor[name]))));
  const rows = [
    ...groupBy(
      devices.flatMap(({ sensors }) => sensors),
      ({ metric }) => metric,
    ),
  ].map(([metric, sensors]) => {
    const period = duration(largest(sensors.flatMap(({ periodSeconds }) => periodSeconds ?? [])));
    const bound = sensors.every((sensor) => sensor.limitedBySampling) ? '≤ ' : '';
    return [
      metric,
      each(sensors, 'readings'),
      each(sensors, 'distinct'),
      period === '-' ? 'too steady to tell' : bound + period,
    ];
  });
  return {
    title: 'Sensors, for one GPU',
    head: ['Metric', 'Readings', 'Distinct', 'Period'],
    rows,
  };
}

/** Without the tables and columns that have nothing in them. */
export function tablesOf(report: Report): Table[] {
  return [gpuTable, stepTable, spanTable, processTable, sensorTable]
    .map((make) => make(report))
    .filter(({ rows }) => rows.length > 0)
    .map(({ title, head, rows }) => {
      const used = (_: string, column: number) =>
        column === 0 || rows.some((row) => row[column] !== '-');
      return { title, head: head.filter(used), rows: rows.map((row) => row.filter(used)) };
    });
}

export function headingOf({ command, exit, startTime, seconds, host, samples, replay }: Report) {
  const facts = [
    `${new Date(startTime).toISOString().slice(0, 19).replace('T', ' ')} UTC`,
    duration(seconds),
    host && `on ${host}`,
    count(samples, 'row'),
    exit && (exit.signal ? `ended by ${exit.signal}` : `exit ${exit.code}`),
  ];
  return {
    title: command?.join(' ') ?? 'Recording',
    facts: facts.filter(Boolean).join(', '),
    notice: replay === null ? undefined : `Replay: ${replayNotice(replay)}`,
  };
}
