import { REPLAY_ATTRIBUTE } from '../core/resource.js';
import type { Origin } from '../marks/protocol.js';
import { findingsOf } from './findings.js';
import type { Gpu, Usage } from './gpu.js';
import { type Interval, secondsOf, union } from './intervals.js';
import type { Progress, Recording } from './load.js';
import { byRank, ordinarySteps } from './runs.js';
import { combine, groupBy, largest, mean, quantile, sum } from './statistics.js';
import { Trace } from './trace.js';
import type {
  DeviceReport,
  ProcessReport,
  Report,
  SharedUsage,
  SpanReport,
  StepsReport,
  Timing,
} from './types.js';

type Timed = Interval & Origin;

function timingOf(items: readonly Timed[]): Timing {
  const sorted = Float64Array.from(items, secondsOf).sort();
  return {
    meanSeconds: mean(items.map(secondsOf)),
    p50Seconds: quantile(sorted, 0.5),
    p90Seconds: quantile(sorted, 0.9),
    p99Seconds: quantile(sorted, 0.99),
    maxSeconds: sorted.at(-1)!,
    ranks: byRank(items).map((ofRank) => ({
      job: ofRank[0]!.job ?? null,
      rank: ofRank[0]!.rank ?? null,
      count: ofRank.length,
      meanSeconds: mean(ofRank.map(secondsOf)),
    })),
  };
}

class Analysis {
  readonly #totalPower: Trace;

  constructor(
    private readonly recording: Recording,
    private readonly gpus: readonly Gpu[],
  ) {
    this.#totalPower = gpus.reduce(
      (total, { power }) => (power ? total.plus(power.trace) : total),
      new Trace(),
    );
  }

  /** Over the union of the intervals, so that concurrent ranks count no joule twice. */
  usage(items: readonly Interval[]): SharedUsage {
    const intervals = union(items, this.recording.whole);
    const devices = this.gpus.map((gpu) => ({ id: gpu.id, ...gpu.usage(intervals) }));
    const all = (name: Exclude<keyof Usage, 'throttledSeconds'>) =>
      devices.map((device) => device[name]);
    const throttles = groupBy(
      devices.flatMap((device) => Object.entries(device.throttledSeconds)),
      ([reason]) => reason,
    );
    return {
      seconds: sum(intervals.map(secondsOf)),
      energyJoules: combine(all('energyJoules'), sum),
      meanPowerWatts: combine(all('meanPowerWatts'), sum),
      peakPowerWatts: this.#totalPower.summarize(intervals)?.peak ?? null,
      utilization: combine(all('utilization'), mean),
      peakMemoryBytes: combine(all('peakMemoryBytes'), largest),
      throttledSeconds: Object.fromEntries(
        [...throttles].map(([reason, pairs]) => [
          reason,
          largest(pairs.map(([, seconds]) => seconds)),
        ]),
      ),
      devices,
    };
  }

  span(name: string, spans: readonly Timed[]): SpanReport {
    const timing = timingOf(spans);
    const period = largest(this.gpus.map((gpu) => gpu.energyPeriod));
    return {
      name,
      count: spans.length,
      ...this.usage(spans),
      ...timing,
      tooShort: timing.p50Seconds < 2 * period,
    };
  }

  /** Those of one job and phase. */
  steps(steps: readonly Timed[]): StepsReport {
    const [usage, timing] = [this.usage(steps), timingOf(steps)];
    const count = largest(timing.ranks.map((rank) => rank.count));
    const means = timing.ranks.map((rank) => rank.meanSeconds);
    return {
      job: steps[0]!.job ?? null,
      phase: steps[0]!.phase ?? null,
      count,
      ...usage,
      energyJoulesPerStep:
        usage.meanPowerWatts === null ? null : usage.meanPowerWatts * timing.meanSeconds,
      ...timing,
      spreadSeconds: largest(means) + largest(means.map((seconds) => -seconds)),
    };
  }

  device(gpu: Gpu): DeviceReport {
    const { id, attributes, energyMethod, power, sensors } = gpu;
    return {
      id,
      index: 'gpu.index' in attributes ? Number(attributes['gpu.index']) : null,
      name: attributes['hw.name']?.toString() ?? null,
      energyMethod,
      ...gpu.usage([this.recording.whole]),
      powerMetric: power?.series.name ?? null,
      sensors,
    };
  }

  process(): ProcessReport | null {
    const { manifest, series } = this.recording;
    if (!manifest.command && !manifest.pid) return null;
    const summaries = (metric: string, direction?: string) =>
      series
        .filter(
          ({ name, attributes }) =>
            name === `process.tree.${metric}` && attributes['disk.io.direction'] === direction,
        )
        .map(({ readings }) => readings.levels().summarize([{ start: -Infinity, end: Infinity }]));
    // A process that was already running had used some before.
    const used = (metric: string, direction?: string) =>
      combine(
        summaries(metric, direction).map((total) =>
          total ? total.peak - (manifest.pid ? total.least : 0) : null,
        ),
        sum,
      );
    return {
      cpuSeconds: combine([used('cpu.time'), manifest.cpuSeconds ?? null], largest),
      peakMemoryBytes: summaries('memory.usage')[0]?.peak ?? null,
      readBytes: used('io', 'read'),
      writtenBytes: used('io', 'write'),
      diskReadBytes: used('disk.io', 'read'),
      diskWrittenBytes: used('disk.io', 'write'),
    };
  }
}

export function analyze(
  recording: Recording,
  gpus: readonly Gpu[],
  progress: Progress = () => {},
): Report {
  const { manifest, whole } = recording;
  const analysis = new Analysis(recording, gpus);
  const { seconds: _, devices: __, ...total } = analysis.usage([whole]);
  const names = [...groupBy(recording.spans, ({ name }) => name)];
  const spans = names.map(([name, named], i) => {
    progress('measuring', i / names.length);
    return analysis.span(name, named);
  });
  const report = {
    schemaVersion: 1,
    startTime: whole.start,
    seconds: secondsOf(whole),
    samples: recording.rows,
    lost: recording.lost,
    complete: recording.complete && recording.damage.length === 0,
    host: manifest.resource['host.name']?.toString() ?? null,
    replay: manifest.resource[REPLAY_ATTRIBUTE]?.toString() ?? null,
    command: manifest.command ?? null,
    exit: manifest.exit ?? null,
    total,
    devices: gpus.map((gpu) => analysis.device(gpu)),
    spans: spans.sort((a, b) => b.seconds - a.seconds),
    steps: [
      ...groupBy(ordinarySteps(recording.steps), ({ job, phase }) =>
        JSON.stringify([job, phase]),
      ).values(),
    ].map((steps) => analysis.steps(steps)),
    process: analysis.process(),
    skippedMarks: recording.skippedMarks,
  } as const;
  return { ...report, findings: findingsOf(report, recording, gpus) };
}
