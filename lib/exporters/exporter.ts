import type { Frame } from '../core/frame.js';
import type { Feature } from '../core/types.js';

/** What an exporter of `serve` has of the collector. */
export interface ExportSource {
  read(): Promise<Frame>;
  features(): Feature[];
  /** How an export ended: the cause of a failure, or undefined for a success. */
  report(failure: string | undefined): void;
  warn(message: string): void;
}

export interface Exporter {
  /** Where the data goes, without credentials. */
  readonly target: string;
  /** Sends what is left. The caller sets the time limit. */
  close(): Promise<void>;
}
