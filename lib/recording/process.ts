// What /proc says of the recorded process.

import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Environment } from '../config/env.js';

// USER_HZ on every architecture that Node runs on.
const TICKS_PER_SECOND = 100;
const POLL_MS = 100;

interface Stat {
  readonly ended: boolean;
  readonly group: number;
  readonly startTicks: number;
  /** Of the children that it has waited for. */
  readonly childCpuSeconds: number;
}

function read(pid: number, name: string): string | undefined {
  try {
    return readFileSync(`/proc/${pid}/${name}`, 'utf8');
  } catch {
    return undefined;
  }
}

export function statOf(pid: number): Stat | undefined {
  const text = read(pid, 'stat');
  if (!text) return undefined;
  const fields = text.slice(text.lastIndexOf(')') + 2).split(' ');
  // By its number in proc(5).
  const field = (number: number) => Number(fields[number - 3]);
  return {
    ended: fields[0] === 'Z' && field(20) <= 1,
    group: field(5),
    startTicks: field(22),
    childCpuSeconds: (field(16) + field(17)) / TICKS_PER_SECOND,
  };
}

/** As it was when the process started. Another user's cannot be read. */
export function environmentOf(pid: number): Environment | undefined {
  const pairs = read(pid, 'environ')?.split('\0');
  return pairs && Object.fromEntries(pairs.map((pair) => pair.split(/=(.*)/s)));
}

export async function endOf(pid: number): Promise<void> {
  const { startTicks } = statOf(pid) ?? {};
  const isRunning = (stat = statOf(pid)) => stat && !stat.ended && stat.startTicks === startTicks;
  while (isRunning()) await sleep(POLL_MS);
}
