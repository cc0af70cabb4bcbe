import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import type { Series } from '../../lib/index.js';
import { FORMAT, VERSION } from '../../lib/recording/format.js';
import { claimFolder, RecordingWriter } from '../../lib/recording/writer.js';
import { scratch } from './files.js';
import { cli, cliPath, startProgram } from './processes.js';

export const ONE_GPU = ['--demo', '--gpus', '1'];

export async function reportOf(folder: string) {
  const { stdout, stderr, status } = await cli(['report', folder, '--json']);
  expect(status, stderr).toBe(0);
  return JSON.parse(stdout);
}

export async function record(args: string[], env = {}) {
  const folder = join(scratch(), 'recording');
  const result = await cli(['record', '-o', folder, ...args], env);
  return { ...result, folder, report: () => reportOf(folder) };
}

/** Resolves once it records. `detached` gives it a process group of its own. */
export async function startRecord(args: string[], env = {}, options = {}) {
  const folder = join(scratch(), 'recording');
  const { child, ended } = startProgram(
    process.execPath,
    [cliPath, 'record', '-o', folder, ...args],
    env,
    options,
  );
  const output = { stdout: '', stderr: '' };
  for (const name of ['stdout', 'stderr']) child[name].on('data', (text) => (output[name] += text));
  await expect.poll(() => existsSync(join(folder, 'events.jsonl'))).toBe(true);
  return { child, ended, folder, output };
}

export function eventsIn(folder: string) {
  return readFileSync(join(folder, 'events.jsonl'), 'utf8')
    .split('\n')
    .filter(Boolean)
    .map((line) => JSON.parse(line));
}

export const messagesOf = (report, type: string) =>
  report.findings.filter((finding) => finding.type === type).map(({ message }) => message);

export const START = 1_800_000_000_000;

type Signal = (seconds: number) => number;

/**
 * A recording of made-up readings. A GPU's keys are metrics, or `metric attribute=value`. A mark has
 * `at`, in seconds, in place of its time.
 */
export async function madeUpRecording({
  seconds,
  hz = 100,
  gpus = [],
  marks = [],
  manifest = {},
}: {
  seconds: number;
  hz?: number;
  gpus?: Record<string, Signal>[];
  marks?: object[];
  manifest?: object;
}): Promise<string> {
  const writer = new RecordingWriter(claimFolder(join(scratch(), 'recording')), (message) =>
    expect.fail(message),
  );
  const count = seconds * hz + 1;
  const times = Float64Array.from({ length: count }, (_, row) => START + (row * 1e3) / hz);
  for (const [index, gpu] of gpus.entries()) {
    for (const [id, [key, signal]] of Object.entries(gpu).entries()) {
      const [name, attribute, value] = key.split(/[ =]/);
      const attributes = {
        'hw.id': `GPU-${index}`,
        'gpu.index': index,
        ...(attribute && { [attribute]: value }),
      };
      const series: Series[] = [
        { name, kind: name === 'hw.energy' ? 'counter' : 'gauge', unit: '1', attributes },
      ];
      const values = times.map((_, row) => signal(row / hz));
      writer.samples(
        { id, shiftMs: 0, hzOf: () => hz, keeps: () => true },
        { reader: `gpu${index}`, series, count, lost: 0, times, values },
      );
      await writer.idle();
    }
  }
  for (const { at, ...mark } of marks)
    writer.event({ type: 'mark', connection: 1, time: START + at * 1e3, ...mark });
  writer.flush();
  writer.closeFiles();
  const clock = { startTime: START, endTime: START + seconds * 1e3, clockOffset: 0 };
  writer.manifest({
    format: FORMAT,
    version: VERSION,
    generator: 'test',
    hz,
    resource: {},
    gpus: [],
    rows: writer.rows,
    ...clock,
    ...manifest,
  });
  await writer.idle();
  return writer.folder;
}

export const spanMarks = (name: string, from: number, to: number, more = {}) => [
  { mark: 'begin', name, at: from, ...more },
  { mark: 'end', name, at: to, ...more },
];
