// Turns marks into spans and steps, live in `serve` and from a recording in `report`.

import type { Mark, Origin, SkipReason } from './protocol.js';

export const MOST_NAMES = 256;
const LONGEST_NAME = 200;
const MOST_PER_SENDER = 1024;
const MOST_CHANNELS = 64;

/** A connection's number, or a channel's name. */
export type Sender = number | string;

export interface Span extends Origin {
  readonly name: string;
  readonly start: number;
  readonly end: number;
}

export interface Step extends Origin {
  /** The previous step mark's time. The first step has none. */
  readonly start: number | undefined;
  readonly end: number;
  /** A mark of another phase came since then. */
  readonly interrupted: boolean;
}

export interface Paired {
  span(span: Span, sender: Sender): void;
  step(step: Step, sender: Sender): void;
  instant?(mark: Mark): void;
  skipped(reason: SkipReason, count: number): void;
}

/** What a marks server tells its owner. */
export interface MarkSink {
  mark(mark: Mark, connection: number): void;
  disconnected(connection: number, time: number): void;
  skipped(reason: SkipReason, count: number): void;
}

interface SenderState {
  /** The oldest first. */
  readonly open: Mark[];
  /** By job and rank. */
  readonly lastSteps: Map<
    string,
    { readonly time: number; readonly phase?: string; interrupted?: boolean }
  >;
}

const rankKey = ({ job, rank }: Origin) => `${rank} ${job ?? ''}`;

function closes(end: Mark, begin: Mark): boolean {
  return (
    end.id === begin.id &&
    (end.name === '' || end.name === begin.name) &&
    (end.job === undefined || end.job === begin.job) &&
    (end.rank === undefined || end.rank === begin.rank)
  );
}

export class Pairing implements MarkSink {
  readonly #senders = new Map<Sender, SenderState>();
  /** The longest silent first. */
  readonly #channels = new Set<string>();
  readonly #names = new Set<string>();

  constructor(private readonly out: Paired) {}

  mark(mark: Mark, connection: number): void {
    const sender = mark.channel ?? connection;
    if (mark.channel !== undefined) this.#useChannel(mark.channel);
    const state = this.#stateOf(sender);
    if (mark.dropped) {
      this.skipped('dropped', mark.dropped);
      // A step may be among them.
      state.lastSteps.clear();
    }
    const last = state.lastSteps.get(rankKey(mark));
    if (last && mark.phase !== undefined && mark.phase !== last.phase) last.interrupted = true;
    if (mark.mark === 'begin') this.#begin(state, mark);
    else if (mark.mark === 'end') this.#end(state, mark, sender);
    else if (mark.mark === 'step') this.#step(state, mark, sender);
    else this.out.instant?.({ ...mark, name: this.#fold(mark.name) });
  }

  /** A phase lasts until its process ends, however that happens. A channel has no such time. */
  disconnected(sender: Sender, time?: number): void {
    for (const begin of this.#senders.get(sender)?.open ?? []) {
      if (begin.name === begin.phase && time !== undefined)
        this.#report(begin, Math.max(time, begin.time), sender);
      else this.skipped('unmatched', 1);
    }
    this.#senders.delete(sender);
  }

  skipped(reason: SkipReason, count: number): void {
    this.out.skipped(reason, count);
  }

  /** Ends the spans of the connections that outlasted the recording. Returns how many there were. */
  cutShort(time: number): number {
    for (const channel of this.#channels) this.disconnected(channel);
    let count = 0;
    for (const [sender, { open }] of this.#senders) {
      for (const begin of open) this.#report(begin, Math.max(time, begin.time), sender);
      count += open.length;
    }
    this.#senders.clear();
    return count;
  }

  /** Lets names that are no longer in use make room for others. */
  keepNames(names: Iterable<string>): void {
    this.#names.clear();
    for (const name of names) this.#fold(name);
  }

  #stateOf(sender: Sender): SenderState {
    const state = this.#senders.get(sender) ?? { open: [], lastSteps: new Map() };
    this.#senders.set(sender, state);
    return state;
  }

  #useChannel(channel: string): void {
    this.#channels.delete(channel);
    if (this.#channels.add(channel).size <= MOST_CHANNELS) return;
    const [oldest = ''] = this.#channels;
    this.#channels.delete(oldest);
    this.disconnected(oldest);
  }

  #begin({ open }: SenderState, mark: Mark): void {
    if (open.push(mark) <= MOST_PER_SENDER) return;
    open.shift();
    this.skipped('unmatched', 1);
  }

  #end({ open }: SenderState, mark: Mark, sender: Sender): void {
    const index = open.findLastIndex((begin) => closes(mark, begin));
    const begin = open[index];
    if (!begin || mark.time < begin.time) {
      this.skipped('unmatched', 1);
      return;
    }
    open.splice(index, 1);
    this.#report(begin, mark.time, sender);
  }

  #report({ name, time, job, pid, rank, step, phase }: Mark, end: number, sender: Sender): void {
    this.out.span(
      { name: this.#fold(name), start: time, end, job, pid, rank, step, phase },
      sender,
    );
  }

  #step(
    { lastSteps }: SenderState,
    { time, job, pid, rank, step, phase }: Mark,
    sender: Sender,
  ): void {
    const key = rankKey({ job, rank });
    const { time: start, interrupted = false } = lastSteps.get(key) ?? {};
    if (start === undefined && lastSteps.size === MOST_PER_SENDER) this.skipped('limit', 1);
    else if (start !== undefined && time < start) this.skipped('malformed', 1);
    else {
      lastSteps.set(key, { time, phase });
      this.out.step({ start, end: time, interrupted, job, pid, rank, step, phase }, sender);
    }
  }

  #fold(name: string): string {
    if (name !== 'other' && name.length <= LONGEST_NAME && this.#names.size < MOST_NAMES)
      this.#names.add(name);
    return this.#names.has(name) ? name : 'other';
  }
}
