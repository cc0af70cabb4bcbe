// One line of the marks socket. docs/marks.md has the protocol.

import { isRecord } from '../config/value-types.js';

export const MARK_KINDS = ['begin', 'end', 'instant', 'step'] as const;
export const LONGEST_LINE = 4096;

export const SKIP_REASONS = ['malformed', 'oversized', 'unmatched', 'dropped', 'limit'] as const;
export type SkipReason = (typeof SKIP_REASONS)[number];

/** Who a mark is from, and where in its work. */
export interface Origin {
  readonly job?: string;
  readonly pid?: number;
  readonly rank?: number;
  readonly step?: number;
  readonly phase?: string;
}

export interface Mark extends Origin {
  readonly mark: (typeof MARK_KINDS)[number];
  /** Empty for a step, or an end with an id, that has none. */
  readonly name: string;
  /** Milliseconds. */
  readonly time: number;
  readonly id?: string;
  /** Connections that name the same channel count as one. */
  readonly channel?: string;
  /** Marks that the client could not send before this one. */
  readonly dropped?: number;
}

// A time further ahead is from another clock, most likely the wall clock.
const MOST_AHEAD_MS = 3_600_000;
const LONGEST_LABEL = 200;
const BAD = Symbol();

function label(value: unknown): string | undefined | typeof BAD {
  if (value === undefined || value === null || value === '') return undefined;
  const text = typeof value === 'number' ? String(value) : value;
  return typeof text === 'string' && text.length <= LONGEST_LABEL ? wellFormed(text) : BAD;
}

/** Also takes digits as text, which is how a rank comes out of the environment. */
function count(value: unknown): number | undefined | typeof BAD {
  if (value === undefined || value === null || value === '') return undefined;
  const number = typeof value === 'string' && /^\d+$/.test(value) ? Number(value) : value;
  return typeof number === 'number' && number >= 0 && number < 2 ** 63 ? Math.floor(number) : BAD;
}

function wellFormed(text: string): string {
  return text.replace(/\p{Surrogate}/gu, '\ufffd');
}

/** Undefined if `fields` are not those of a mark. */
export function toMark(fields: Record<string, unknown>, time: number): Mark | undefined {
  const kind = MARK_KINDS.find((known) => known === fields.mark);
  const name = fields.name ?? '';
  if (!kind || typeof name !== 'string') return undefined;
  const mark = {
    mark: kind,
    name: wellFormed(name),
    time,
    id: label(fields.id),
    job: label(fields.job),
    pid: count(fields.pid),
    rank: count(fields.rank),
    step: count(fields.step),
    phase: label(fields.phase),
    channel: label(fields.channel),
    dropped: count(fields.dropped),
  };
  const needsName = kind !== 'step' && !(kind === 'end' && mark.id !== undefined);
  return (needsName && name === '') || Object.values(mark).includes(BAD)
    ? undefined
    : (mark as Mark);
}

/** `now` and the mark's time are on the monotonic clock. */
export function parseMark(line: string, now: number): Mark | undefined {
  let fields: unknown;
  try {
    fields = JSON.parse(line);
  } catch {
    return undefined;
  }
  if (!isRecord(fields)) return undefined;
  const nanoseconds = count(fields.t_ns);
  if (nanoseconds === BAD) return undefined;
  const time = nanoseconds === undefined ? now : nanoseconds / 1e6;
  return time > now + MOST_AHEAD_MS ? undefined : toMark(fields, time);
}
