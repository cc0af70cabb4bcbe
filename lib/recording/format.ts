// A recording's folder. docs/recordings.md has the format; all times are Unix milliseconds.

import type { Attributes, CollectorEvent, Series } from '../core/types.js';
import type { Mark, SkipReason } from '../marks/protocol.js';

export const FORMAT = 'gpu-native-recording';
export const VERSION = 1;
export const MANIFEST = 'manifest.json';
export const EVENTS = 'events.jsonl';
export const SAMPLES = 'samples';
export const STREAM_EXTENSION = '.arrows';

export interface Exit {
  readonly code: number | null;
  readonly signal: string | null;
}

export interface Manifest {
  readonly format: typeof FORMAT;
  readonly version: number;
  readonly generator: string;
  readonly startTime: number;
  /** What was added to CLOCK_MONOTONIC to make every time of the recording. */
  readonly clockOffset: number;
  readonly hz: number;
  readonly resource: Attributes;
  /** The ids of the GPUs, in the order in which CUDA numbers them. */
  readonly gpus: readonly string[];
  readonly command?: readonly string[];
  readonly pid?: number;
  /** Absent if the recording was cut off. */
  readonly endTime?: number;
  /** In all the files of samples. */
  readonly rows?: number;
  readonly exit?: Exit;
  /** Of the command and all that it waited for, as the kernel gave it at its end. */
  readonly cpuSeconds?: number;
}

/** What one file of samples holds. */
export interface StreamInfo {
  readonly reader: string;
  readonly hz: number;
  /** Those that all its series have. */
  readonly attributes: Attributes;
  /** Each with only the attributes that set it apart. */
  readonly series: readonly Series[];
}

export type RecordedEvent = { readonly time: number } & (
  | ({ readonly type: 'mark'; readonly connection: number } & Mark)
  | { readonly type: 'disconnect'; readonly connection: number }
  | { readonly type: 'skipped'; readonly reason: SkipReason; readonly count: number }
  | { readonly type: 'lost'; readonly reader: string; readonly count: number }
  | CollectorEvent
);
