import {
  appendFileSync,
  cpSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { root, scratch } from '../support/files.js';
import { cli } from '../support/processes.js';
import { madeUpRecording, messagesOf, reportOf, spanMarks } from '../support/recording.js';

const kept = join(root, 'test/recordings/format-1');

function copy(): string {
  const folder = join(scratch(), 'recording');
  cpSync(kept, folder, { recursive: true });
  return folder;
}

async function output(folder: string, flag: string): Promise<string> {
  const path = join(scratch(), 'output');
  expect((await cli(['report', folder, flag, path])).status).toBe(0);
  return readFileSync(path, 'utf8');
}

test('a recording of format 1 opens whole', async () => {
  // One GPU at 300 W, and three rounds of 200 ms of "work" with a step after each.
  const report = await reportOf(kept);
  expect(report).toMatchObject({
    complete: true,
    lost: 0,
    samples: JSON.parse(readFileSync(join(kept, 'manifest.json'), 'utf8')).rows,
    replay: 'demo',
    exit: { code: 0 },
    devices: [
      {
        name: 'Demo GPU 80GB',
        energyMethod: 'counter',
        meanPowerWatts: expect.closeTo(300, -1),
        peakPowerWatts: 300,
      },
    ],
    spans: [
      {
        name: 'work',
        count: 3,
        seconds: expect.closeTo(0.6, 1),
        energyJoules: expect.closeTo(180, -1),
      },
    ],
    steps: [{ job: 'sample', count: 2, p50Seconds: expect.closeTo(0.2, 1) }],
    skippedMarks: { malformed: 1 },
  });
  expect(messagesOf(report, 'xid')).toHaveLength(1);
  for (const flag of ['--html', '--csv', '--perfetto'])
    expect(await output(kept, flag)).toContain('work');
});

describe('outside text stays text', () => {
  const names = ['</script><img src=x>', '=1+1', '\x1b[31mred\x9b', 'a,"b"\nc', '__proto__'];
  const recording = () =>
    madeUpRecording({
      seconds: 2,
      gpus: [{ 'hw.power': () => 100 }],
      marks: names.flatMap((name, i) => [
        ...spanMarks(name, 0, 1 - i / 10, { job: name }),
        { mark: 'step', at: 0, job: name },
        { mark: 'step', at: 1, job: name },
      ]),
      manifest: { command: names },
    });
  const control = /[^\P{Cc}\r\n]/u;

  test('in the terminal and in JSON', async () => {
    const folder = await recording();
    const [text, json] = [
      (await cli(['report', folder])).stdout,
      (await cli(['report', folder, '--json'])).stdout,
    ];
    expect(text + json).not.toMatch(control);
    expect(text).toContain('\\x1b[31mred\\x9b');
    expect(JSON.parse(json).spans.map(({ name }) => name)).toEqual(names);
  });

  test('in CSV, the trace and the page', async () => {
    const folder = await recording();
    const [csv, trace, html] = [
      await output(folder, '--csv'),
      await output(folder, '--perfetto'),
      await output(folder, '--html'),
    ];
    expect(csv + trace).not.toMatch(control);
    expect(csv).toContain("\r\nspan,'=1+1,all,1,0.9,");
    expect(csv).toContain('\r\nspan,"a,""b""\\x0ac",all,');
    const slices = JSON.parse(trace).traceEvents.filter(
      ({ ph, name }) => ph === 'X' && name !== 'step',
    );
    expect(slices.map(({ name }) => name).sort()).toEqual(names.toSorted());
    expect([html.includes('<img'), html.match(/<\/script/g).length]).toEqual([false, 3]);
  });
});

test('the trace has counter tracks, and slices that nest on each thread', async () => {
  const marks = [
    ...spanMarks('outer', 0.5, 2),
    ...spanMarks('inner', 0.6, 1),
    ...spanMarks('crossing', 1.5, 2.5),
  ];
  const folder = await madeUpRecording({
    seconds: 3,
    gpus: [{ 'hw.power': (t) => (t < 1 ? 100 : 500) }],
    marks,
  });
  const { traceEvents } = JSON.parse(await output(folder, '--perfetto'));
  expect(traceEvents.filter(({ ph }) => ph === 'C')).toMatchObject([
    { name: 'GPU power, GPU 0', ts: 0, args: { W: 100 } },
    { ts: 995_000, args: { W: 500 } },
  ]);
  const slices = traceEvents.filter(({ ph }) => ph === 'X');
  expect(slices.map(({ name, ts, dur, tid }) => [name, ts, dur, tid - slices[0].tid])).toEqual([
    ['outer', 5e5, 1.5e6, 0],
    ['inner', 6e5, 4e5, 0],
    ['crossing', 1.5e6, 1e6, 1],
  ]);
});

const editManifest = (change: object) => (folder: string) => {
  const path = join(folder, 'manifest.json');
  writeFileSync(path, JSON.stringify({ ...JSON.parse(readFileSync(path, 'utf8')), ...change }));
};

test.for([
  ['is absent', (folder) => rmSync(folder, { recursive: true }), /does not exist/],
  ['has no manifest', (folder) => rmSync(join(folder, 'manifest.json')), /is not a recording/],
  [
    'has half a manifest',
    (folder) => truncateSync(join(folder, 'manifest.json'), 50),
    /is damaged: manifest.json is not JSON/,
  ],
  ['has a bad manifest', editManifest({ startTime: 'noon' }), /is damaged: .* no valid startTime/],
  ['is newer', editManifest({ version: 2 }), /has format 2.*upgrade gpu-native/],
])('a recording that %s is refused in one line', async ([, damage, cause]) => {
  const folder = copy();
  damage(folder);
  const { status, stderr } = await cli(['report', folder]);
  expect([status, stderr.split('\n')]).toEqual([2, [expect.stringMatching(cause), '']]);
});

const firstStream = (folder: string) =>
  join(folder, 'samples', readdirSync(join(folder, 'samples')).sort()[0]);

test.for([
  [
    'is cut short',
    (folder) => truncateSync(firstStream(folder), statSync(firstStream(folder)).size - 9),
    /arrows is read only in part: it is cut short/,
  ],
  [
    'ends in zeros',
    (folder) => appendFileSync(firstStream(folder), Buffer.alloc(4096)),
    /not an Arrow stream there/,
  ],
  [
    'is not Arrow',
    (folder) => writeFileSync(firstStream(folder), 'text, and long enough'),
    /not an Arrow stream/,
  ],
  ['is missing', (folder) => rmSync(firstStream(folder)), /lack \d+ rows/],
  [
    'has bad lines',
    (folder) =>
      appendFileSync(join(folder, 'events.jsonl'), '{"type":"mark","time":1}\nnull\n{"ty'),
    /3 lines cannot be understood/,
  ],
])('a file that %s is named, and the rest is reported', async ([, damage, cause]) => {
  const folder = copy();
  damage(folder);
  const { status, stdout, stderr } = await cli(['report', folder, '--json']);
  expect([status, stderr]).toEqual([0, expect.stringMatching(cause)]);
  expect(JSON.parse(stdout)).toMatchObject({
    complete: false,
    spans: [{ count: 3, energyJoules: expect.closeTo(180, -1) }],
  });
});

test('an output that cannot be written, or would harm the recording, is refused', async () => {
  const folder = copy();
  for (const [path, cause] of [
    [join(folder, 'absent/page.html'), 'no such file'],
    [join(folder, 'manifest.json'), 'part of a recording'],
  ])
    expect(await cli(['report', folder, '--html', path])).toMatchObject({
      status: 2,
      stderr: expect.stringContaining(cause),
    });
});
