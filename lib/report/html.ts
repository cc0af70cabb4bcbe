// One page that needs no network. lib/report/page/ is its script.

import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { deflateSync } from 'node:zlib';
import { packageRoot } from '../core/package.js';
import { printable } from '../core/printable.js';
import { inertJson } from './inert-json.js';
import { type Interval, union } from './intervals.js';
import type { Progress, Recording } from './load.js';
import type { Block, PageChart, PageData, PageLine, PageRow } from './page-data.js';
import { STYLE } from './page-style.js';
import { byRank, timedSteps } from './runs.js';
import { groupBy } from './statistics.js';
import { headingOf, type Table, tablesOf } from './tables.js';
import type { Line, Track } from './tracks.js';
import type { Report } from './types.js';
import { duration, energy, percent, power } from './units.js';

const FEWEST_BUCKETS = 2 ** 13;
const MOST_BUCKETS = 2 ** 16;
const MOST_LINES = 16;
const MOST_SPAN_ROWS = 10;

const text = (value: string) =>
  printable(value).replace(/[&<>"']/g, (character) => `&#${character.charCodeAt(0)};`);

class Blocks {
  readonly #parts: Uint8Array[] = [];
  #bytes = 0;

  add(values: Float32Array | Float64Array): Block {
    const block = { offset: this.#bytes, length: values.length };
    const padding = new Uint8Array(values.byteLength % 8);
    this.#parts.push(new Uint8Array(values.buffer), padding);
    this.#bytes += values.byteLength + padding.length;
    return block;
  }

  toText(): string {
    return deflateSync(Buffer.concat(this.#parts), { level: 3 }).toString('base64');
  }
}

/** Each bucket keeps its least and its peak, so no spike is lost at any zoom. */
function downsample(
  { label, trace, detailMs }: Line,
  { start, end }: Interval,
  blocks: Blocks,
): PageLine {
  const count = Math.max(
    FEWEST_BUCKETS,
    Math.min(MOST_BUCKETS, Math.ceil(((end - start) * 2) / detailMs)),
  );
  const [least, mean, peak] = [
    new Float32Array(count),
    new Float32Array(count),
    new Float32Array(count),
  ];
  const width = (end - start) / count;
  for (let i = 0; i < count; i++) {
    const summary = trace.summarize([{ start: start + i * width, end: start + (i + 1) * width }]);
    least[i] = summary?.least ?? Number.NaN;
    mean[i] = summary?.mean ?? Number.NaN;
    peak[i] = summary?.peak ?? Number.NaN;
  }
  return {
    label: printable(label),
    least: blocks.add(least),
    mean: blocks.add(mean),
    peak: blocks.add(peak),
  };
}

function chartOf({ title, unit, lines }: Track, whole: Interval, blocks: Blocks): PageChart {
  const peaks = new Map(lines.map((line) => [line, line.trace.summarize([whole])?.peak ?? 0]));
  const highest = lines.toSorted((a, b) => peaks.get(b)! - peaks.get(a)!).slice(0, MOST_LINES);
  return {
    title: printable(
      lines.length > MOST_LINES ? `${title} (the ${MOST_LINES} highest of ${lines.length})` : title,
    ),
    unit,
    lines: lines
      .filter((line) => highest.includes(line))
      .map((line) => downsample(line, whole, blocks)),
  };
}

function rowsOf(recording: Recording, { spans, seconds }: Report, blocks: Blocks): PageRow[] {
  const { whole } = recording;
  const row = (name: string, intervals: readonly Interval[], shown: boolean) => {
    const edges = intervals.flatMap(({ start, end }) => [start, end]);
    return {
      name: printable(name),
      shown,
      edges: blocks.add(Float64Array.from(edges, (time) => (time - whole.start) / 1e3)),
    };
  };
  const byName = groupBy(recording.spans, ({ name }) => name);
  const rows = spans
    .slice(0, MOST_SPAN_ROWS)
    .map((span) => ({ span, intervals: union(byName.get(span.name)!, whole) }))
    .sort((a, b) => (a.intervals[0]?.start ?? 0) - (b.intervals[0]?.start ?? 0))
    // One that is nearly always open would only tint the charts.
    .map(({ span, intervals }) => row(span.name, intervals, span.seconds < 0.75 * seconds));
  const [steps] = byRank(timedSteps(recording.steps));
  return steps
    ? [
        row(
          'steps',
          steps.toSorted((a, b) => a.start - b.start),
          false,
        ),
        ...rows,
      ]
    : rows;
}

function tableHtml({ title, head, rows }: Table): string {
  const cells = (tag: string, row: readonly string[]) =>
    `<tr>${row.map((cell) => `<${tag}>${text(cell)}</${tag}>`).join('')}</tr>`;
  return `<section><h2>${text(title)}</h2><table><thead>${cells('th', head)}</thead><tbody>${rows.map((row) => cells('td', row)).join('\n')}</tbody></table></section>`;
}

function headlineHtml({ seconds, total, steps: [steps] }: Report): string {
  const figures = [
    ['Time', duration(seconds)],
    ['GPU energy', energy(total.energyJoules)],
    ['Mean power', power(total.meanPowerWatts)],
    ['GPU busy', percent(total.utilization)],
    ['Median step', duration(steps?.p50Seconds)],
    ['Energy a step', energy(steps?.energyJoulesPerStep)],
  ];
  return figures
    .map(([name, value]) => (value === '-' ? '' : `<div><dt>${name}</dt><dd>${value}</dd></div>`))
    .join('');
}

export function* htmlText(
  recording: Recording,
  report: Report,
  tracks: readonly Track[],
  progress: Progress,
): Iterable<string> {
  const blocks = new Blocks();
  const charts = tracks.map((track, done) => {
    progress('drawing', done / tracks.length);
    return chartOf(track, recording.whole, blocks);
  });
  const data: PageData = {
    seconds: report.seconds,
    charts,
    rows: rowsOf(recording, report, blocks),
  };

  const fromUplot = (name: string) =>
    readFileSync(createRequire(import.meta.url).resolve(`uplot/${name}`), 'utf8');
  const script = [
    `/* uPlot:\n${fromUplot('LICENSE').replaceAll('\r', '')}*/`,
    fromUplot('dist/uPlot.iife.min.js').replaceAll('\r', ''),
    readFileSync(join(packageRoot(), 'dist/page.global.js'), 'utf8'),
  ].join('\n');
  const policy = `default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-${createHash('sha256').update(script).digest('base64')}'`;
  const { title, facts, notice } = headingOf(report);
  yield `<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<link rel="icon" href="data:,">
<title>${text(title)} - gpu-native</title>
<style>${fromUplot('dist/uPlot.min.css')}${STYLE}</style>
<header><h1>${text(title)}</h1><p>${text(facts)}${notice ? ` <mark>${text(notice)}</mark>` : ''}</p></header>
<dl>${headlineHtml(report)}</dl>
<ul>${report.findings.map(({ message }) => `<li>${text(message)}</li>`).join('\n')}</ul>
<main></main>
${tablesOf(report).map(tableHtml).join('\n')}
<script id="data" type="application/json">${inertJson(data)}</script>
<script id="blocks" type="application/octet-stream">${blocks.toText()}</script>
<script>${script}</script>
</html>
`;
}
