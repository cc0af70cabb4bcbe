// What the page's script is given. Times are seconds from the start of the recording.

/** A run of numbers in the page's one compressed block. */
export interface Block {
  readonly offset: number;
  readonly length: number;
}

export interface PageLine {
  readonly label: string;
  /** Float32: the least, the mean and the peak of equal buckets over the recording. */
  readonly least: Block;
  readonly mean: Block;
  readonly peak: Block;
}

export interface PageChart {
  readonly title: string;
  readonly unit: string;
  readonly lines: readonly PageLine[];
}

export interface PageRow {
  readonly name: string;
  /** Float64: starts and ends in turn, in order. */
  readonly edges: Block;
  /** Whether it is laid over the charts at first. */
  readonly shown: boolean;
}

export interface PageData {
  readonly seconds: number;
  readonly charts: readonly PageChart[];
  readonly rows: readonly PageRow[];
}
