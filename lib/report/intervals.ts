export interface Interval {
  readonly start: number;
  readonly end: number;
}

/** The time that any of `intervals` covers within `bounds`, in order and with no overlap. */
export function union(intervals: readonly Interval[], bounds: Interval): Interval[] {
  const merged: { start: number; end: number }[] = [];
  for (const interval of intervals.toSorted((a, b) => a.start - b.start)) {
    const [start, end] = [
      Math.max(interval.start, bounds.start),
      Math.min(interval.end, bounds.end),
    ];
    const last = merged.at(-1);
    if (last && start <= last.end) last.end = Math.max(last.end, end);
    else if (start < end) merged.push({ start, end });
  }
  return merged;
}

export function secondsOf({ start, end }: Interval): number {
  return (end - start) / 1e3;
}
