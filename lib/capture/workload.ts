// The load of `capture --load`.

import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { invalidOption, systemMessage } from '../core/errors.js';
import type { Collector } from '../core/types.js';

export const MOST_WAIT_SECONDS = 120;
const POLL_MS = 250;
// Utilization and power are averages over as much as a second.
const SETTLE_MS = 1500;
const BUSY = 0.1;
const GRACE_MS = 3000;

export interface Workload {
  readonly running: boolean;
  stop(): Promise<void>;
}

/** In a process group of its own, so that stopping it also stops what it started. */
export async function startWorkload([program = '', ...args]: readonly string[]): Promise<Workload> {
  const child = spawn(program, args, { stdio: ['ignore', 2, 2], detached: true });
  await once(child, 'spawn').catch((error) => {
    throw invalidOption(`cannot run ${program}: ${systemMessage(error)}`);
  });
  const ended = once(child, 'exit');
  const signalGroup = (signal: NodeJS.Signals) => {
    try {
      process.kill(-child.pid!, signal);
    } catch {
      // The group has ended.
    }
  };
  return {
    get running() {
      return child.exitCode === null && child.signalCode === null;
    },
    async stop() {
      signalGroup('SIGTERM');
      await Promise.race([ended, sleep(GRACE_MS)]);
      signalGroup('SIGKILL');
    },
  };
}

/** Whether each GPU, by its id, is busy. */
export async function busyGpus(collector: Collector): Promise<Map<unknown, boolean>> {
  const points = (await collector.read()).points();
  const busy = new Map<unknown, boolean>();
  // A GPU with MIG slices has no utilization, only processes.
  for (const metric of ['hw.gpu.allocated', 'hw.gpu.utilization']) {
    const signs = points.filter(({ name }) => name === metric);
    for (const { attributes } of signs) busy.set(attributes['hw.id'], false);
    for (const { attributes, value = 0 } of signs)
      if (value >= BUSY) busy.set(attributes['hw.id'], true);
  }
  return busy;
}

/** Resolves once a GPU that is not among `ignored` is busy, and rejects with why none is. */
export async function waitForLoad(
  collector: Collector,
  ignored: readonly unknown[],
  signal: AbortSignal,
  workload?: Workload,
): Promise<void> {
  const isBusy = async () =>
    [...(await busyGpus(collector))].some(([id, busy]) => busy && !ignored.includes(id));
  for (
    const deadline = performance.now() + MOST_WAIT_SECONDS * 1e3;
    performance.now() < deadline;
    await sleep(POLL_MS)
  ) {
    signal.throwIfAborted();
    if (workload?.running === false) throw new Error('the workload ended before a GPU was busy');
    if (!(await isBusy())) continue;
    await sleep(SETTLE_MS);
    if (await isBusy()) return;
  }
  throw new Error(`no GPU was busy within ${MOST_WAIT_SECONDS} s`);
}
