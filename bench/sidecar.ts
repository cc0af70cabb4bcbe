import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Report } from '../lib/report/types.js';
import { cliPath, cpuMsOf, peakResidentMib, type Result, root, scratchFolder } from './measure.js';

// By then the fast ring has been gone round once.
const WARM_UP_S = 15;
const MEASURED_S = 45;
const workload = ['python3', join(root, 'bench/marks.py')];

const recordArgs = (folder: string, ...args: string[]) => [
  cliPath,
  'record',
  '--demo',
  '--refresh-ms',
  '100',
  '-o',
  folder,
  ...args,
];

function reportOf(folder: string): Report {
  return JSON.parse(
    execFileSync(process.execPath, [cliPath, 'report', folder, '--json']).toString(),
  );
}

async function* atRate(hz: number, atMost: number): AsyncIterable<Result> {
  using folder = scratchFolder();
  const args = recordArgs(
    folder.path,
    '--hz',
    `${hz}`,
    '--',
    ...workload,
    'train',
    `${WARM_UP_S + MEASURED_S + 2}`,
  );
  const child = spawn(process.execPath, args, { stdio: 'ignore' });
  const ended = once(child, 'exit');
  await sleep(WARM_UP_S * 1e3);
  const [cpuBefore, mibBefore] = [cpuMsOf(child), peakResidentMib(child)];
  await sleep(MEASURED_S * 1e3);
  const [cpu, mib] = [cpuMsOf(child) - cpuBefore, peakResidentMib(child)];
  await ended;

  const { lost, samples, seconds, devices } = reportOf(folder.path);
  const fewest = Math.min(...devices.map(({ sensors }) => sensors[0]?.readings ?? 0));
  yield {
    name: `record, 8 GPUs at ${hz} Hz: % of a core`,
    value: cpu / MEASURED_S / 10,
    atMost,
    detail: `peak ${mibBefore.toFixed(0)} MiB after ${WARM_UP_S} s, ${mib.toFixed(0)} MiB after ${WARM_UP_S + MEASURED_S} s`,
  };
  yield {
    name: '  rows lost',
    value: lost,
    atMost: 0,
    detail: `of ${samples}; ${(fewest / seconds).toFixed(0)} Hz achieved`,
  };
}

export async function* sidecar(): AsyncIterable<Result> {
  yield* atRate(100, 5);
  yield* atRate(1000, 15);

  using folder = scratchFolder();
  const output = execFileSync(
    process.execPath,
    recordArgs(folder.path, '--', ...workload, 'cost'),
    { stdio: 'pipe' },
  );
  const [alone, backToBack, apart] = JSON.parse(output.toString());
  const { spans, skippedMarks } = reportOf(folder.path);
  const cost = (name: string, { span, empty }: { span: number; empty: number }): Result => ({
    name: `Python span, ${name}: µs`,
    value: span,
    detail: `an empty with block takes ${empty.toFixed(1)}`,
  });
  yield { ...cost('back to back', backToBack), atMost: 10 };
  yield { ...cost('2 ms apart', apart), atMost: 10 };
  yield cost('one of the first 45, sent at once', alone);
  yield {
    name: '  marks skipped',
    value: Object.values(skippedMarks).reduce((sum, count) => sum + count, 0),
    atMost: 0,
    detail: `${spans[0]?.count} spans arrived`,
  };
}
