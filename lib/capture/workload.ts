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
  const endTogether = (signal: NodeJS.Signals) => {
    signalGroup(signal);
    process.kill(process.pid, signal);
  };
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.once(signal, endTogether);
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

async function isBusy(collector: Collector): Promise<boolean> {
  const points = (await collector.read()).points();
  const utilization = points.filter(({ name }) => name === 'hw.gpu.utilization');
  // A GPU with MIG slices has no utilization, only processes.
  const signs =
    utilization.length > 0 ? utilization : points.filter(({ name }) => name === 'hw.gpu.allocated');
  return signs.some(({ value = 0 }) => value >= BUSY);
}

/** Undefined once a GPU is busy, or else why none is. */
export async function waitForLoad(
  collector: Collector,
  workload?: Workload,
): Promise<string | undefined> {
  for (
    const deadline = performance.now() + MOST_WAIT_SECONDS * 1e3;
    performance.now() < deadline;
    await sleep(POLL_MS)
  ) {
    if (workload?.running === false) return 'the workload ended before a GPU was busy';
    if (!(await isBusy(collector))) continue;
    await sleep(SETTLE_MS);
    if (await isBusy(collector)) return undefined;
  }
  return `no GPU was busy within ${MOST_WAIT_SECONDS} s`;
}
