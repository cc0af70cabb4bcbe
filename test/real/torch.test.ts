import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { root, scratch } from '../support/files.js';
import { cliPath, run } from '../support/processes.js';
import { messagesOf, record, reportOf } from '../support/recording.js';
import { tool } from './tools.js';

const GPUS = [
  '--demo',
  '--gpus',
  '2',
  '--set',
  'power.draw=250,utilization.gpu=60',
  '--refresh-ms',
  '100',
];
const LOOPBACK = { GLOO_SOCKET_IFNAME: 'lo', OMP_NUM_THREADS: '1' };
const sum = (values: number[]) => values.reduce((a, b) => a + b);

function torchrun(skip, ...args: string[]): string[] {
  const rendezvous = [
    '--rdzv-backend=c10d',
    '--rdzv-endpoint=127.0.0.1:0',
    '--local-addr=127.0.0.1',
  ];
  return [
    tool('torch/bin/torchrun', skip),
    ...rendezvous,
    '--nproc-per-node=2',
    join(import.meta.dirname, 'train.py'),
    ...args,
  ];
}

/** What the ranks measured with their own clock. */
const ownTimes = (folder: string) =>
  [0, 1].map((rank) => JSON.parse(readFileSync(join(folder, `${rank}.json`), 'utf8')));

test('two ranks under torchrun: the report agrees with what they measured themselves', async ({
  skip,
}) => {
  const folder = scratch();
  const result = await record([...GPUS, '--', ...torchrun(skip, folder, 'marks')], LOOPBACK);
  expect(result.status, result.stderr).toBe(0);
  const [report, own] = [await result.report(), ownTimes(folder)];

  expect(report).toMatchObject({
    lost: 0,
    complete: true,
    steps: [{ count: 11, ranks: [{ rank: 0 }, { rank: 1 }] }],
  });
  expect(report.skippedMarks).toEqual({});
  expect(Object.fromEntries(report.spans.map(({ name, count }) => [name, count]))).toEqual({
    train: 2,
    load: 24,
    forward: 24,
    backward: 24,
    checkpoint: 1,
  });
  const [steps] = report.steps;
  const load = report.spans.find(({ name }) => name === 'load');
  for (const [rank, { ends, loads }] of own.entries()) {
    expect(steps.ranks[rank].meanSeconds).toBeCloseTo((ends.at(-1) - ends[0]) / 11, 2);
    expect(load.ranks[rank].meanSeconds).toBeCloseTo(sum(loads) / 12, 2);
  }
  // The ranks run side by side, so the two GPUs' 500 W count once.
  const stepping =
    Math.max(...own.map(({ ends }) => ends.at(-1))) - Math.min(...own.map(({ ends }) => ends[0]));
  expect(steps.energyJoules / (500 * stepping)).toBeCloseTo(1, 1);
  expect(messagesOf(report, 'idle')).toEqual([
    expect.stringContaining('idle for 40% of each step'),
  ]);
  expect(messagesOf(report, 'straggler')).toContainEqual(
    expect.stringMatching(/^Rank 1 takes .* in "load"/),
  );
  expect(report.process.cpuSeconds).toBeGreaterThan(sum(own.map(({ cpu }) => cpu)));
});

test('--torch-steps marks the steps of a script that has no marks, once for its two optimizers', async ({
  skip,
}) => {
  const { report, status, stderr } = await record(
    [...GPUS, '--torch-steps', '--', ...torchrun(skip, scratch(), 'plain')],
    LOOPBACK,
  );
  expect(status, stderr).toBe(0);
  expect(await report()).toMatchObject({
    spans: [],
    steps: [{ ranks: [{ count: 11 }, { count: 11 }] }],
  });
});

test('ranks that start the sidecar themselves share one', async ({ skip }) => {
  const folder = scratch();
  const [program, ...args] = torchrun(skip, folder, 'start', process.execPath, cliPath);
  // The sidecar holds stderr open, so this also waits for it.
  const { status, stderr } = await run(program, args, {
    ...LOOPBACK,
    PYTHONPATH: join(root, 'python'),
    TMPDIR: folder,
  });
  expect(status, stderr).toBe(0);
  expect(await reportOf(join(folder, 'recording'))).toMatchObject({
    complete: true,
    steps: [{ ranks: [{ count: 11 }, { count: 11 }] }],
  });
});

test('pyarrow reads every row of a recording, and what is unknown is null', async ({ skip }) => {
  const lost = ['--inject', 'gpu=1,error=15,afterMs=900'];
  const { folder, report } = await record([...GPUS, ...lost, '--duration', '2']);
  const script = `import json, sys, pyarrow as pa, pyarrow.compute as pc
tables = [pa.ipc.open_stream(path).read_all() for path in sys.argv[1:]]
for table in tables: table.validate(full=True)
power = [table for table in tables if "hw.power.instant" in table.column_names]
print(json.dumps({"rows": sum(map(len, tables)), "start": power[0]["time"][0].as_py(), "gpus": [[
    json.loads(table.schema.metadata[b"attributes"])["gpu.index"], table.field("hw.energy").metadata[b"unit"].decode(),
    pc.mean(table["hw.power.instant"]).as_py(), table["hw.power.instant"].null_count > 0] for table in power]}))`;
  const streams = readdirSync(join(folder, 'samples')).map((name) => join(folder, 'samples', name));
  const { stdout, stderr } = await run(tool('torch/bin/python', skip), ['-c', script, ...streams]);
  expect(stderr).toBe('');
  const [read, { samples, startTime }] = [JSON.parse(stdout), await report()];
  expect([read.rows, read.gpus.sort()]).toEqual([
    samples,
    [
      [0, 'J', 250, false],
      [1, 'J', 250, true],
    ],
  ]);
  expect(Math.abs(read.start - startTime)).toBeLessThan(2000);
});

test('a span breaks no compiled graph, and a warm-up optimizer does not keep the marks', async ({
  skip,
}) => {
  const script = `import torch, gpu_native
graphs = []
@torch.compile(fullgraph=True, backend=lambda graph, _: graphs.append(graph) or graph)
def double(x):
    with gpu_native.span("inside"): return x * 2
for _ in range(3):
    with gpu_native.span("outside"): double(torch.ones(2))
warm_up, real = (torch.optim.SGD([torch.ones(1, requires_grad=True)], lr=1) for _ in range(2))
warm_up.step()
for _ in range(30): real.step()
print(len(graphs))`;
  const { stdout, stderr, report } = await record([
    ...GPUS,
    '--torch-steps',
    '--',
    tool('torch/bin/python', skip),
    '-c',
    script,
  ]);
  expect(stdout, stderr).toBe('1\n');
  expect(await report()).toMatchObject({
    spans: [{ name: 'outside', count: 3 }],
    steps: [{ count: 20 }],
  });
});
