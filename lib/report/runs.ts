// Which steps belong together.

import type { Step } from '../marks/pairing.js';
import type { Origin } from '../marks/protocol.js';
import type { Interval } from './intervals.js';
import { groupBy } from './statistics.js';

export type TimedStep = Step & Interval;

/** Processes that give no rank, as under `multiprocessing`, each count as one. */
export function byRank<Item extends Origin>(items: readonly Item[]): Item[][] {
  return [
    ...groupBy(items, ({ job, rank, pid }) => `${rank ?? `p${pid}`} ${job ?? ''}`).values(),
  ].sort(
    ([a], [b]) => (a!.job ?? '').localeCompare(b!.job ?? '') || (a!.rank ?? 0) - (b!.rank ?? 0),
  );
}

/** A second process that steps as the same rank of the same job is of another run: `JOB #2`. */
export function runNamer(steps: readonly Step[]): <Item extends Origin>(item: Item) => Item {
  const processOf = ({ job, rank, pid }: Origin) => `${pid} ${rank} ${job}`;
  const names = new Map<string, string>();
  for (const ofRank of byRank(steps)) {
    const [, ...later] = new Set(ofRank.map(processOf));
    for (const [i, process] of later.entries())
      names.set(process, `${ofRank[0]!.job ?? ''} #${i + 2}`.trim());
  }
  return (item) => {
    const job = names.size > 0 && names.get(processOf(item));
    return job ? { ...item, job } : item;
  };
}

export function timedSteps(steps: readonly Step[]): TimedStep[] {
  return steps.filter((step): step is TimedStep => step.start !== undefined);
}

/**
 * Without the steps in which another phase ran, such as an evaluation. Where that is most of a job's
 * steps, its phases are parts of a step, and all count.
 */
export function ordinarySteps(steps: readonly Step[]): TimedStep[] {
  return [...groupBy(timedSteps(steps), ({ job }) => job).values()].flatMap((ofJob) => {
    const ordinary = ofJob.filter(({ interrupted }) => !interrupted);
    return ordinary.length > ofJob.length / 2 ? ordinary : ofJob;
  });
}
