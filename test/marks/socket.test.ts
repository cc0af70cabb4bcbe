import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MarkMetrics } from '../../lib/marks/metrics.js';
import { Pairing } from '../../lib/marks/pairing.js';
import { listenForMarks } from '../../lib/marks/server.js';
import { scratch, scratchFile } from '../support/files.js';
import { cli, serve } from '../support/processes.js';

const SECOND = 1e9;
const line = (mark: string, name: unknown, seconds: number, more = {}) =>
  `${JSON.stringify({ mark, name, t_ns: seconds * SECOND, ...more })}\n`;

async function send(path: string, ...pieces: (string | Buffer)[]) {
  const socket = connect(path).resume();
  for (const piece of pieces)
    await new Promise((resolve) => socket.write(piece, () => setTimeout(resolve, 5)));
  await once(socket.end(), 'close');
}

/** Each argument is what one connection sends. */
async function paired(...connections: (string | Buffer)[][]) {
  const path = join(scratch(), 'marks');
  const seen = { spans: [], steps: [], skipped: {} };
  const pairing = new Pairing({
    span: ({ name, start, end, rank }) =>
      seen.spans.push([name, (end - start) / 1e3, ...(rank === undefined ? [] : [rank])]),
    step: ({ job, rank, start, end }) =>
      start === undefined || seen.steps.push([job, rank, (end - start) / 1e3]),
    skipped: (reason, count) => (seen.skipped[reason] = (seen.skipped[reason] ?? 0) + count),
  });
  let ended = 0;
  const disconnected = pairing.disconnected.bind(pairing);
  pairing.disconnected = (...args) => {
    ended++;
    disconnected(...args);
  };
  onTestFinished((await listenForMarks(path, pairing)).close);
  for (const pieces of connections) await send(path, ...pieces);
  await expect.poll(() => ended).toBe(connections.length);
  return seen;
}

test('spans nest by name, and overlap by id', async () => {
  const marks = [
    ...[line('begin', 'a', 1), line('begin', 'a', 2), line('end', 'a', 3), line('end', 'a', 5)],
    ...[
      line('begin', 'b', 1, { id: 1 }),
      line('begin', 'b', 2, { id: 'x' }),
      line('end', 'b', 4, { id: '1' }),
      line('end', undefined, 9, { id: 'x' }),
    ],
  ];
  expect(await paired(marks)).toEqual({
    spans: [
      ['a', 1],
      ['a', 4],
      ['b', 3],
      ['b', 7],
    ],
    steps: [],
    skipped: {},
  });
});

test('spans do not pair across connections, or across the ranks of one', async () => {
  const shared = [
    line('begin', 'b', 1, { rank: 0 }),
    line('begin', 'b', 2, { rank: '1' }),
    line('end', 'b', 4, { rank: 0 }),
    line('end', 'b', 9, { rank: 1 }),
  ];
  expect(await paired([line('begin', 'a', 1)], [line('end', 'a', 2)], shared)).toMatchObject({
    spans: [
      ['b', 3, 0],
      ['b', 7, 1],
    ],
    skipped: { unmatched: 2 },
  });
});

test("two jobs' steps never mix, and a dropped mark times no step", async () => {
  const step = (job, seconds, more = {}) =>
    line('step', undefined, seconds, { job, rank: 0, ...more });
  const { steps, skipped } = await paired(
    [step('a', 1), step('b', 2), step('a', 4), step('b', 7), step('a', 20, { dropped: 3 })],
    [step('b', 8)],
  );
  expect([steps, skipped]).toEqual([
    [
      ['a', 0, 3],
      ['b', 0, 5],
    ],
    { dropped: 3 },
  ]);
});

test('bad marks are counted and skipped, and cost no other', async () => {
  const bad = [
    ...['nonsense\n', '[1]\n', 'null\n', '{"mark":"begin"}\n', Buffer.from([0xff, 0, 10])],
    ...[
      line('start', 'a', 1),
      line('begin', {}, 1),
      line('begin', 'a', -1),
      line('begin', 'a', 1, { rank: 'first' }),
    ],
    line('begin', 'wall clock', Date.now() / 1e3),
  ];
  const oversized = [line('begin', 'x'.repeat(5000), 1), 'y'.repeat(3e6), '\n'];
  const backwards = [line('begin', 'c', 5), line('end', 'c', 4)];
  expect(
    await paired([line('begin', 'a', 1), ...bad, ...oversized, ...backwards, line('end', 'a', 3)]),
  ).toMatchObject({
    spans: [['a', 2]],
    skipped: { malformed: bad.length, oversized: 2, unmatched: 2 },
  });
});

test('lines may be split anywhere, have CRLF or a byte order mark, or lack their last end', async () => {
  const bytes = Buffer.from(
    `\ufeff${line('begin', 'é€', 1)}\n${line('end', 'é€', 3)}`.replaceAll('\n', '\r\n').trimEnd(),
  );
  const cut = bytes.indexOf('€') + 1;
  expect(await paired([bytes.subarray(0, cut), bytes.subarray(cut)])).toEqual({
    spans: [['é€', 2]],
    steps: [],
    skipped: {},
  });
});

test('names past the limits fold into other', async () => {
  const names = ['x'.repeat(201), ...Array.from({ length: 300 }, (_, i) => `name ${i}`), 'name 0'];
  const { spans } = await paired([
    names.map((name) => line('begin', name, 1) + line('end', name, 2)).join(''),
  ]);
  expect(spans.map(([name]) => name)).toEqual([
    'other',
    ...names.slice(1, 257),
    ...Array(44).fill('other'),
    'name 0',
  ]);
});

describe('serve', () => {
  const start = (path: string) =>
    serve(['--demo', '--gpus', '1', '--prometheus', '127.0.0.1:0'], { GPU_NATIVE_MARKS: path });

  test('turns marks into step times and span durations', async () => {
    const path = join(scratch(), 'marks');
    const server = await start(path);
    const origin = { job: 'a"\n', rank: 3 };
    await send(
      path,
      'bad\n',
      ...[1, 2, 4.5].map((at) => line('step', '', at, origin)),
      line('begin', 'checkpoint', 1, origin),
      line('end', 'checkpoint', 8, origin),
    );
    const text = await (await fetch(server.url)).text();
    const job = 'gen_ai_training_job_id="a\\"\\n"';
    for (const sample of [
      `gen_ai_training_step_duration_seconds{${job},gen_ai_training_rank="3"} 2.5`,
      `gen_ai_training_steps_total{${job},gen_ai_training_rank="3"} 3`,
      `gen_ai_training_span_duration_seconds_bucket{${job},gen_ai_training_span="checkpoint",le="5"} 0`,
      `gen_ai_training_span_duration_seconds_bucket{${job},gen_ai_training_span="checkpoint",le="10"} 1`,
      `gen_ai_training_span_duration_seconds_sum{${job},gen_ai_training_span="checkpoint"} 7`,
      'gpu_native_marks_skipped_total{reason="malformed"} 1',
    ])
      expect(text).toContain(`${sample}\n`);
    expect([await server.stop(), existsSync(path)]).toEqual([0, false]);
  });

  test("takes over a killed server's socket, but not a live one's, nor a file", async () => {
    const path = join(scratch(), 'marks');
    const first = await start(path);
    const refused = (other: string) =>
      cli(['serve', '--prometheus', '127.0.0.1:0', '--marks', other]);
    expect(await refused(path)).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('already in use'),
    });
    await first.stop('SIGKILL');
    expect((await start(path)).logged('effective feature availability')).toMatchObject([
      { marks: true },
    ]);

    const file = scratchFile('precious', 'text');
    expect([(await refused(file)).status, readFileSync(file, 'utf8')]).toEqual([1, 'text']);
    expect((await refused(join(scratch(), 'x'.repeat(100)))).stderr).toContain(
      'longer than 107 bytes',
    );
  });

  test("ends a job's series a minute after its connection, and bounds them", () => {
    let now = 0;
    const metrics = new MarkMetrics(() => now);
    const steps = () =>
      metrics.read().layout.series.filter(({ name }) => name === 'gen_ai.training.steps').length;
    for (let job = 0; job < 1100; job++)
      metrics.sink.mark({ mark: 'step', name: '', time: 0, job: `${job}` }, job);
    now = 1e9;
    expect(steps()).toBe(1024);
    for (let job = 1; job < 1100; job++) metrics.sink.disconnected(job);
    now += 59_000;
    expect(steps()).toBe(1024);
    now += 2000;
    expect(steps()).toBe(1);
  });
});
