// What `report --json` prints. Its fields are promised for good; what is unknown is null.

import type { SkipReason } from '../marks/protocol.js';
import type { Exit } from '../recording/format.js';
import type { Sensor, Usage } from './gpu.js';

export interface DeviceReport extends Usage {
  readonly id: string;
  readonly index: number | null;
  readonly name: string | null;
  readonly energyMethod: 'counter' | 'integrated' | null;
  /** The metric behind the peak, and behind energy that is integrated. */
  readonly powerMetric: string | null;
  readonly sensors: readonly Sensor[];
}

/** Energy and power are sums over the GPUs, utilization is their mean, and the rest the worst one's. */
export interface SharedUsage extends Usage {
  /** In which at least one was open. */
  readonly seconds: number;
  readonly devices: readonly (Usage & { readonly id: string })[];
}

export interface RankReport {
  readonly job: string | null;
  readonly rank: number | null;
  readonly count: number;
  readonly meanSeconds: number;
}

export interface Timing {
  readonly meanSeconds: number;
  readonly p50Seconds: number;
  readonly p90Seconds: number;
  readonly p99Seconds: number;
  readonly maxSeconds: number;
  readonly ranks: readonly RankReport[];
}

export interface SpanReport extends SharedUsage, Timing {
  readonly name: string;
  readonly count: number;
  /** Most of them are shorter than two refreshes of the energy's sensor. */
  readonly tooShort: boolean;
}

export interface StepsReport extends SharedUsage, Timing {
  readonly job: string | null;
  readonly phase: string | null;
  /** Timed steps of the rank that has most: one less than its marks. */
  readonly count: number;
  readonly energyJoulesPerStep: number | null;
  /** The slowest rank's mean less the fastest one's. */
  readonly spreadSeconds: number;
}

export interface ProcessReport {
  readonly cpuSeconds: number | null;
  readonly peakMemoryBytes: number | null;
  readonly readBytes: number | null;
  readonly writtenBytes: number | null;
  readonly diskReadBytes: number | null;
  readonly diskWrittenBytes: number | null;
}

export interface Finding {
  readonly type: string;
  readonly message: string;
}

export interface Report {
  readonly schemaVersion: 1;
  readonly startTime: number;
  readonly seconds: number;
  /** Rows, of all readers. */
  readonly samples: number;
  readonly lost: number;
  /** False if it was cut off or is damaged. */
  readonly complete: boolean;
  readonly host: string | null;
  readonly replay: string | null;
  readonly command: readonly string[] | null;
  readonly exit: Exit | null;
  readonly total: Usage;
  readonly devices: readonly DeviceReport[];
  readonly spans: readonly SpanReport[];
  readonly steps: readonly StepsReport[];
  readonly process: ProcessReport | null;
  readonly skippedMarks: Partial<Record<SkipReason, number>>;
  readonly findings: readonly Finding[];
}
