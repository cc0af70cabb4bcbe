// The Trace Event Format, which Perfetto and chrome://tracing open.

import type { Span } from '../marks/pairing.js';
import type { Origin } from '../marks/protocol.js';
import { inertJson } from './inert-json.js';
import type { Interval } from './intervals.js';
import type { Progress, Recording } from './load.js';
import { byRank, timedSteps } from './runs.js';
import { rankLabel, type Track } from './tracks.js';

const COUNTERS_PID = 1;
const STEPS_TID = 1;

/** Slices of one thread must nest, so spans that cross go on different ones. */
function* inLanes<Item extends Interval>(spans: readonly Item[]): Iterable<[Item, number]> {
  const lanes: number[][] = [];
  for (const span of spans.toSorted((a, b) => a.start - b.start || b.end - a.end)) {
    let lane = lanes.findIndex((ends) => {
      while (ends.length > 0 && ends.at(-1)! <= span.start) ends.pop();
      return (ends.at(-1) ?? Infinity) >= span.end;
    });
    if (lane < 0) lane = lanes.push([]) - 1;
    lanes[lane]!.push(span.end);
    yield [span, lane];
  }
}

function* traceEvents(
  recording: Recording,
  tracks: readonly Track[],
  progress: Progress,
): Iterable<object> {
  const { start: origin, end: last } = recording.whole;
  const microseconds = (time: number) => Math.round((Math.max(time, origin) - origin) * 1e3);
  const named = (name: string, pid: number, tid?: number) => ({
    ph: 'M',
    name: tid ? 'thread_name' : 'process_name',
    pid,
    tid,
    args: { name },
  });

  yield named('gpu-native', COUNTERS_PID);
  for (const [done, { title, unit, lines }] of tracks.entries()) {
    progress('writing the trace', done / tracks.length);
    for (const { label, trace } of lines) {
      for (const [i, time] of trace.times.entries()) {
        const value = trace.values[i]!;
        // A counter track has no way to say that a value is unknown.
        if (Number.isNaN(value) || time > last || trace.times[i + 1]! <= origin) continue;
        yield {
          ph: 'C',
          name: `${title}, ${label}`,
          pid: COUNTERS_PID,
          ts: microseconds(time),
          args: { [unit === '1' ? 'ratio' : unit]: value },
        };
      }
    }
  }
  for (const { time, message } of recording.events)
    yield { ph: 'i', s: 'g', name: message, pid: COUNTERS_PID, tid: 0, ts: microseconds(time) };

  type Item = Span & Origin & { kind: 'step' | 'span' | 'instant' };
  const items: Item[] = [
    ...timedSteps(recording.steps).map((step) => ({
      ...step,
      name: 'step',
      kind: 'step' as const,
    })),
    ...recording.spans.map((span) => ({ ...span, kind: 'span' as const })),
    ...recording.instants.map((mark) => ({
      ...mark,
      start: mark.time,
      end: mark.time,
      kind: 'instant' as const,
    })),
  ];
  for (const [index, ofRank] of byRank(items).entries()) {
    const pid = COUNTERS_PID + 1 + index;
    yield named(rankLabel(ofRank[0]!, true), pid);
    // Thread ids are not scoped by process.
    let nextTid = pid * 10_000 + STEPS_TID;
    for (const kind of ['step', 'span', 'instant']) {
      const firstTid = nextTid;
      for (const [{ name, start, end, step, phase }, lane] of inLanes(
        ofRank.filter((item) => item.kind === kind),
      )) {
        const [tid, ts] = [firstTid + lane, microseconds(start)];
        if (tid === nextTid) yield named(`${kind}s`, pid, nextTid++);
        const shape =
          kind === 'instant' ? { ph: 'i', s: 't' } : { ph: 'X', dur: microseconds(end) - ts };
        yield { ...shape, name, pid, tid, ts, args: { step, phase } };
      }
    }
  }
}

export function* perfettoText(
  recording: Recording,
  tracks: readonly Track[],
  progress: Progress,
): Iterable<string> {
  const { resource, startTime } = recording.manifest;
  yield `{"displayTimeUnit":"ms","otherData":${inertJson({ ...resource, startTime })},"traceEvents":[`;
  let separator = '\n';
  for (const event of traceEvents(recording, tracks, progress)) {
    yield separator + inertJson(event);
    separator = ',\n';
  }
  yield '\n]}\n';
}
