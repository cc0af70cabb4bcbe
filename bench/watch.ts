import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { loadAddon } from '../lib/core/addon.js';
import { open } from '../lib/index.js';
import { prepareReplay } from '../lib/replay/index.js';
import { median, type Result, root, scratchFolder } from './measure.js';

const GPUS = 8;
// Many short rounds in turn, because the cost of a wake-up on a shared machine drifts.
const SECONDS = 1;
const ROUNDS = 25;
// For the start-up of the watch and of V8's own threads to end. The C loop's is not counted either.
const SETTLE_MS = 200;

interface Run {
  /** The share of ticks kept, by the GPU that kept fewest. */
  kept: number;
  cpuSeconds: number;
}

async function runWatch(hz: number, latencyMs: number): Promise<Run> {
  await using collector = await open({
    hostMetrics: false,
    replay: { demo: true, gpus: GPUS, latencyMs },
  });

  await using watch = await collector.watch({
    metrics: ['hw.power.instant'],
    hz,
    seconds: SECONDS + 1,
  });
  await sleep(SETTLE_MS);
  watch.drain();
  const before = process.cpuUsage();
  // Blocked without spinning, so that the process's CPU time is the watch's.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, SECONDS * 1000);
  const { user, system } = process.cpuUsage(before);
  const rows = watch
    .drain()
    .map(({ times }) => times.filter((time) => time < times[0]! + SECONDS * 1000).length);
  if (rows.length !== GPUS) throw new Error(`the watch has rows of ${rows.length} GPUs`);
  return {
    kept: Math.min(1, Math.min(...rows) / (hz * SECONDS)),
    cpuSeconds: (user + system) / 1e6,
  };
}

async function compare(hz: number, runLoop: (hz: number) => Run) {
  const rounds: { ours: Run; loop: Run }[] = [];
  for (let round = 0; round < ROUNDS; round++)
    rounds.push({ ours: await runWatch(hz, 0), loop: runLoop(hz) });
  const of = (pick: (round: (typeof rounds)[number]) => number) => median(rounds.map(pick));
  const percent = (cpuSeconds: number) => `${((cpuSeconds / SECONDS) * 100).toFixed(2)}%`;
  return {
    kept: {
      value: of(({ ours }) => ours.kept),
      detail: `the C loop kept ${of(({ loop }) => loop.kept).toFixed(4)}`,
    },
    cpu: {
      value: of(({ ours, loop }) => ours.cpuSeconds / loop.cpuSeconds),
      detail: `${percent(of(({ ours }) => ours.cpuSeconds))} and ${percent(of(({ loop }) => loop.cpuSeconds))} of a core`,
    },
  };
}

export async function* watch(): AsyncIterable<Result> {
  using folder = scratchFolder();
  const [program, scenario] = [join(folder.path, 'plain_loop'), join(folder.path, 'scenario')];
  execFileSync('cc', [
    '-O2',
    '-Wall',
    '-Werror',
    join(root, 'bench/plain_loop.c'),
    '-o',
    program,
    '-ldl',
    '-pthread',
  ]);
  writeFileSync(
    scenario,
    (await prepareReplay({ 'replay.demo': true, 'replay.gpus': GPUS })).scenario,
  );
  const runLoop = (hz: number): Run => {
    const output = execFileSync(program, [
      loadAddon().replayLibrary,
      scenario,
      `${hz}`,
      `${SECONDS}`,
    ]);
    const [ticks = 0, cpuSeconds = 0] = output.toString().split(' ').map(Number);
    return { kept: ticks / (hz * SECONDS), cpuSeconds };
  };

  const at1k = await compare(1000, runLoop);
  yield { name: '1 kHz watch of 8 GPUs: ticks kept', ...at1k.kept, atLeast: 0.98 };
  yield { name: '1 kHz watch of 8 GPUs: CPU / C loop', ...at1k.cpu, atMost: 1.5 };

  const slow: number[] = [];
  for (let round = 0; round < ROUNDS; round++) slow.push((await runWatch(1000, 0.4)).kept);
  const detail = `worst round ${Math.min(...slow).toFixed(4)}`;
  yield {
    name: '1 kHz watch, 0.4 ms a call: ticks kept',
    value: median(slow),
    atLeast: 0.95,
    detail,
  };

  const at10k = await compare(10_000, runLoop);
  yield { name: '10 kHz watch of 8 GPUs: ticks kept', ...at10k.kept };
  yield { name: '10 kHz watch of 8 GPUs: CPU / C loop', ...at10k.cpu };
}
