import { accessSync, constants, existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { basename, dirname, resolve } from 'node:path';
import { GpuNativeError, invalidOption, systemMessage } from '../core/errors.js';
import { printable } from '../core/printable.js';
import { EVENTS, MANIFEST, STREAM_EXTENSION } from '../recording/format.js';
import { analyze } from '../report/analyze.js';
import { csvText } from '../report/csv.js';
import { Gpu } from '../report/gpu.js';
import { htmlText } from '../report/html.js';
import { inertJson } from '../report/inert-json.js';
import { type Progress, Recording } from '../report/load.js';
import { perfettoText } from '../report/perfetto.js';
import { headingOf, tablesOf } from '../report/tables.js';
import { tracksOf } from '../report/tracks.js';
import type { Report } from '../report/types.js';
import { alignColumns, paint, printDiagnostic, printLines, wrap } from './terminal.js';

export interface ReportOptions {
  readonly json?: boolean;
  readonly html?: string;
  readonly perfetto?: string;
  readonly csv?: string;
}

const WIDEST_CELL = 40;
const PROGRESS_MS = 200;
const WRITE_SIZE = 2 ** 20;

/** Only on a terminal, and only for work that takes a while. */
function showProgress(): { update: Progress } & Disposable {
  let shownAt = performance.now();
  let shown = false;
  return {
    update(task, share) {
      if (!process.stderr.isTTY || performance.now() - shownAt < PROGRESS_MS) return;
      shownAt = performance.now();
      shown = true;
      process.stderr.write(`\r\x1b[Kgpu-native: ${task} ${Math.floor(share * 100)}%`);
    },
    [Symbol.dispose]: () => void (shown && process.stderr.write('\r\x1b[K')),
  };
}

function checkOutputs(paths: readonly string[]): void {
  if (new Set(paths.map((path) => resolve(path))).size < paths.length)
    throw invalidOption('--html, --perfetto and --csv need different files');
  for (const path of paths) {
    const exists = existsSync(path);
    if (exists && ([MANIFEST, EVENTS].includes(basename(path)) || path.endsWith(STREAM_EXTENSION)))
      throw invalidOption(`${path} is part of a recording, and is not overwritten`);
    try {
      accessSync(exists ? path : `${dirname(path)}/`, constants.W_OK);
    } catch (error) {
      throw invalidOption(`cannot write ${path}: ${systemMessage(error)}`);
    }
  }
}

function* inLargePieces(pieces: Iterable<string>): Iterable<string> {
  let joined = '';
  for (const piece of pieces) {
    joined += piece;
    if (joined.length < WRITE_SIZE) continue;
    yield joined;
    joined = '';
  }
  yield joined;
}

async function save(path: string, pieces: Iterable<string>): Promise<void> {
  await writeFile(path, inLargePieces(pieces)).catch((cause) => {
    throw new GpuNativeError(
      'ERR_GPU_NATIVE_FAULT',
      `cannot write ${path}: ${systemMessage(cause)}`,
      { cause },
    );
  });
}

function textLines(report: Report): string[] {
  const { title, facts, notice } = headingOf(report);
  const shortened = (text: string) =>
    [...text].length > WIDEST_CELL ? `${[...text].slice(0, WIDEST_CELL - 1).join('')}…` : text;
  const tables = tablesOf(report).flatMap(({ title, head, rows }) => [
    '',
    paint('bold', title),
    ...alignColumns(
      [
        head.map((text) => ({ text, style: 'dim' as const })),
        ...rows.map(([name = '', ...cells]) => [shortened(name), ...cells]),
      ],
      '  ',
    ),
  ]);
  const findings = report.findings.flatMap(({ message }) =>
    wrap(message, '    ').map((line, i) => (i === 0 ? `  - ${line.trim()}` : line)),
  );
  return [
    paint('bold', printable(title)),
    printable(facts),
    ...(notice ? [paint('yellow', printable(notice))] : []),
    ...tables,
    ...(findings.length > 0 ? ['', paint('bold', 'Findings'), ...findings] : []),
  ];
}

async function makeReport(folder: string, { html, perfetto, csv }: ReportOptions) {
  using progress = showProgress();
  const recording = await Recording.load(folder, progress.update);
  const gpus = Gpu.allIn(recording);
  const report = analyze(recording, gpus, progress.update);
  const tracks = html || perfetto ? tracksOf(recording, gpus) : [];
  if (html) await save(html, htmlText(recording, report, tracks, progress.update));
  if (perfetto) await save(perfetto, perfettoText(recording, tracks, progress.update));
  if (csv) await save(csv, csvText(report));
  return { report, damage: recording.damage };
}

export async function runReport(folder: string, options: ReportOptions): Promise<void> {
  const outputs = [options.html, options.perfetto, options.csv].filter(
    (path) => path !== undefined,
  );
  checkOutputs(outputs);
  const { report, damage } = await makeReport(folder, options);
  for (const message of damage) printDiagnostic(`warning: ${folder} is damaged: ${message}`);
  for (const path of outputs) printDiagnostic(`wrote ${path}`);
  if (options.json) printLines([inertJson(report, 2)]);
  else if (outputs.length === 0) printLines(textLines(report));
}
