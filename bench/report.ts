// Reports on a short real recording of the demo, repeated to six minutes and to an hour.

import { execFileSync } from 'node:child_process';
import {
  appendFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { chromium } from 'playwright-core';
import { encodeBatch, encodeSchema, readStream } from '../lib/recording/arrow.js';
import {
  EVENTS,
  MANIFEST,
  type Manifest,
  SAMPLES,
  type StreamInfo,
} from '../lib/recording/format.js';
import { cliPath, median, type Result, root, scratchFolder } from './measure.js';

const SEED_MS = 6000;
const BATCH_MS = 500;
const RANKS = 8;

/** In batches as small as the sidecar's. Counters carry on, and power gets a real sensor's noise. */
async function repeatStream(
  from: string,
  to: string,
  start: number,
  rounds: number,
): Promise<number> {
  let info: StreamInfo | undefined;
  const rows: number[][] = [];
  await readStream(from, {
    progress() {},
    begin(found) {
      info = found;
      return (columns) => {
        for (const [row, time] of columns[0]!.entries())
          if (time >= start && time < start + SEED_MS)
            rows.push(columns.map((values) => values[row]!));
      };
    },
  });
  const { series } = info!;
  const cell = (row: number[], index: number, round: number) => {
    const { kind, name } = series[index - 1] ?? {};
    if (index === 0) return row[0]! + round * SEED_MS;
    if (kind === 'counter') return row[index]! + round * (rows.at(-1)![index]! - rows[0]![index]!);
    return row[index]! + (name === 'hw.power.sampled' ? Math.round(Math.random() * 9e3) / 1e3 : 0);
  };
  const pieces = [encodeSchema(info!)];
  for (let round = 0; round < rounds; round++) {
    for (let at = start; at < start + SEED_MS; at += BATCH_MS) {
      const batch = rows.filter(([time]) => time! >= at && time! < at + BATCH_MS);
      if (batch[0])
        pieces.push(
          encodeBatch(
            batch[0].map((_, index) => Float64Array.from(batch, (row) => cell(row, index, round))),
          ),
        );
    }
  }
  writeFileSync(to, Buffer.concat(pieces));
  return rows.length * rounds;
}

async function repeat(seed: string, folder: string, minutes: number): Promise<void> {
  const manifest: Manifest = JSON.parse(readFileSync(join(seed, MANIFEST), 'utf8'));
  const { startTime } = manifest;
  mkdirSync(join(folder, SAMPLES), { recursive: true });
  let rows = 0;
  for (const name of readdirSync(join(seed, SAMPLES)))
    rows += await repeatStream(
      join(seed, SAMPLES, name),
      join(folder, SAMPLES, name),
      startTime,
      (minutes * 60_000) / SEED_MS,
    );
  for (let second = 0; second < minutes * 60; second++) {
    const marks = Array.from({ length: RANKS }, (_, rank) => {
      const mark = (kind: string, name: string, quarter: number) =>
        `${JSON.stringify({ type: 'mark', connection: rank, mark: kind, name, time: startTime + second * 1e3 + quarter * 250, rank })}\n`;
      const spans = ['load', 'forward', 'backward', 'optimizer'].map(
        (name, i) => mark('begin', name, i) + mark('end', name, i + 1),
      );
      return spans.join('') + mark('step', '', 4);
    });
    appendFileSync(join(folder, EVENTS), marks.join(''));
  }
  writeFileSync(
    join(folder, MANIFEST),
    JSON.stringify({ ...manifest, endTime: startTime + minutes * 60_000, rows }),
  );
}

function measureReport(folder: string, ...args: string[]) {
  const sayPeak =
    'data:text/javascript,process.on("exit",()=>console.log(process.resourceUsage().maxRSS))';
  const before = performance.now();
  const output = execFileSync(
    process.execPath,
    ['--import', sayPeak, cliPath, 'report', folder, ...args],
    { stdio: 'pipe' },
  );
  return {
    seconds: (performance.now() - before) / 1e3,
    mib: Number(output.toString().trim().split('\n').at(-1)) / 1024,
  };
}

async function measurePage(path: string): Promise<Result> {
  const executablePath = execFileSync('sh', ['-c', 'command -v chromium']).toString().trim();
  await using browser = await chromium.launch({ executablePath });
  const page = await browser.newPage({ offline: true });
  const before = performance.now();
  await page.goto(pathToFileURL(path).href);
  await page.waitForSelector('figure[data-peak]');
  const opened = performance.now() - before;
  const redraws: number[] = [];
  for (let turn = 0; turn < 7; turn++) {
    redraws.push(
      await page.evaluate(`(async () => {
      const before = performance.now();
      document.querySelector('button').click();
      await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
      return performance.now() - before;
    })()`),
    );
  }
  const detail = `${(statSync(path).size / 2 ** 20).toFixed(1)} MiB; ${median(redraws).toFixed(0)} ms to redraw the whole hour`;
  return { name: "an hour's page: seconds to open", value: opened / 1e3, detail };
}

export async function* reportTime(): AsyncIterable<Result> {
  using folder = scratchFolder();
  const [seed, short, long, page] = ['seed', 'short', 'long', 'page.html'].map((name) =>
    join(folder.path, name),
  ) as [string, string, string, string];
  const workload = ['python3', join(root, 'bench/marks.py'), 'train', `${SEED_MS / 1e3 + 1}`];
  execFileSync(
    process.execPath,
    [cliPath, 'record', '--demo', '--refresh-ms', '100', '-o', seed, '--', ...workload],
    { stdio: 'ignore' },
  );
  await repeat(seed, short, 6);
  await repeat(seed, long, 60);
  const onDisk = Number.parseInt(execFileSync('du', ['-sm', long]).toString(), 10);

  for (const args of [[], ['--html', page]]) {
    const [six, sixty] = [measureReport(short, ...args), measureReport(long, ...args)];
    const name = ['report', ...args.slice(0, 1)].join(' ');
    yield {
      name: `${name}, an hour / six minutes: time`,
      value: sixty.seconds / six.seconds,
      atMost: 10,
      detail: `${sixty.seconds.toFixed(1)} s and ${six.seconds.toFixed(1)} s; the hour is ${onDisk} MiB`,
    };
    yield {
      name: '  peak memory',
      value: sixty.mib / six.mib,
      atMost: 10,
      detail: `${sixty.mib.toFixed(0)} MiB and ${six.mib.toFixed(0)} MiB`,
    };
  }
  yield await measurePage(page);
}
