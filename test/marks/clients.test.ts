import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { root, scratch, scratchFile } from '../support/files.js';
import { cli, cliPath, run } from '../support/processes.js';
import { eventsIn, ONE_GPU, record, reportOf } from '../support/recording.js';

const python = (source: string) => [
  'python3',
  scratchFile('script.py', `import os, sys, time\nimport gpu_native as g\n${source}`),
];
const node = (source: string) => [
  process.execPath,
  scratchFile('script.mjs', `import * as g from '${root}/dist/marks.js';\n${source}`),
];

async function recorded(command: string[], env = {}) {
  const result = await record([...ONE_GPU, '--', ...command], env);
  expect(result.status, result.stderr).toBe(0);
  const report = await result.report();
  const counts = Object.fromEntries(report.spans.map(({ name, count }) => [name, count]));
  return {
    ...result,
    report,
    counts,
    marks: eventsIn(result.folder).filter(({ type }) => type === 'mark'),
  };
}

describe('Python', () => {
  test('has spans as context managers and decorators, steps, phases and instants', async () => {
    const { counts, marks, report, stdout } = await recorded(
      python(`import asyncio
@g.span("decorated")
def twice(x):
    """doc"""
    return 2 * x
@g.span("awaited")
async def wait(): await asyncio.sleep(0.2)
g.phase("train")
for _ in range(3):
    with g.span('a "quoted" \\n name \\ud800'): twice(1)
    g.step()
with g.phase("eval"): g.step(100); g.instant("best")
try:
    with g.span("failing"): raise KeyError
except KeyError: print(twice(21), twice.__doc__)
asyncio.run(wait())`),
      { RANK: '5', SLURM_PROCID: '9', SLURM_JOB_ID: '77', SLURM_STEP_ID: '0' },
    );
    expect(stdout).toBe('42 doc\n');
    expect(counts).toEqual({
      train: 2,
      eval: 1,
      decorated: 4,
      awaited: 1,
      failing: 1,
      'a "quoted" \n name \ufffd': 3,
    });
    expect(report.spans.find(({ name }) => name === 'awaited').seconds).toBeGreaterThanOrEqual(
      0.199,
    );
    expect(
      marks
        .filter(({ mark }) => mark === 'step')
        .map(({ step, phase, rank, job }) => [step, phase, rank, job]),
    ).toEqual([
      [1, 'train', 5, '77.0'],
      [2, 'train', 5, '77.0'],
      [3, 'train', 5, '77.0'],
      [100, 'eval', 5, '77.0'],
    ]);
    expect(report.skippedMarks).toEqual({});
  });

  test('keeps threads apart, and survives fork and signal handlers', async () => {
    const { counts, report, marks } = await recorded(
      python(`import signal, threading
def work():
    for _ in range(500):
        with g.span("thread"): pass
threads = [threading.Thread(target=work) for _ in range(4)]
signal.signal(signal.SIGALRM, lambda *_: g.instant("alarm")); signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
for thread in threads: thread.start()
with g.span("outer"):
    children = []
    for _ in range(3):
        children.append(os.fork())
        if children[-1] == 0:
            with g.span("child"): pass
            os._exit(0)
    work()
for thread in threads: thread.join()
for child in children: os.waitpid(child, 0)
signal.setitimer(signal.ITIMER_REAL, 0)`),
      { SLURM_PROCID: '9' },
    );
    expect([counts, report.skippedMarks]).toEqual([{ thread: 2500, outer: 1, child: 3 }, {}]);
    expect(new Set(marks.filter(({ name }) => name === 'child').map(({ pid }) => pid)).size).toBe(
      3,
    );
    expect(marks[0].rank).toBe(9);
  });

  test('synchronises at both edges on request, and only for a sidecar', async () => {
    const script = python(`import types
sys.modules["torch"] = types.SimpleNamespace(cuda=types.SimpleNamespace(is_initialized=lambda: True, synchronize=lambda: print("cuda", end=" ")))
with g.span("a"): pass
with g.span("b", sync=True): print("work", end=" ")
g.step(sync=lambda: print("own"))`);
    expect((await recorded(script)).stdout).toBe('cuda work cuda own\n');
    expect(
      (await run(script[0], script.slice(1), { PYTHONPATH: join(root, 'python') })).stdout,
    ).toBe('work ');
  });

  test('starts a sidecar itself, whose recording is whole when the script ends', async () => {
    const folder = join(scratch(), 'recording');
    const [program, script] =
      python(`print(g.start("${folder}", options=["--demo"], command=["${process.execPath}", "${cliPath}"]), g.start(command=["absent"]))
g.phase("all")
with g.span("work"): time.sleep(0.3)`);
    const env = { PYTHONPATH: join(root, 'python'), TMPDIR: scratch() };
    expect(await run(program, [script], env)).toMatchObject({ status: 0, stdout: 'True True\n' });
    expect(await reportOf(folder)).toMatchObject({
      complete: true,
      spans: [{ name: 'all' }, { name: 'work' }],
    });
    expect(
      await run(program, python('print(g.start(command=["absent"]))').slice(1), env),
    ).toMatchObject({
      status: 0,
      stdout: 'False\n',
      stderr: expect.stringContaining('cannot start absent'),
    });
  });

  test("a sidecar that it starts leaves the script's output blocking", async () => {
    const [program, script] =
      python(`g.start("${join(scratch(), 'recording')}", options=["--demo"], command=["${process.execPath}", "${cliPath}"])
print(os.get_blocking(1), os.get_blocking(2))`);
    expect(
      (await run(program, [script], { PYTHONPATH: join(root, 'python'), TMPDIR: scratch() }))
        .stdout,
    ).toBe('True True\n');
  });

  test('a phase lasts until its process is killed, and a generator until it is exhausted', async () => {
    const [program, script] = python(`@g.span("batches")
def batches(): yield time.sleep(0.2)
g.phase("train"); list(batches()); os.kill(os.getpid(), 9)`);
    const { report } = await recorded(['sh', '-c', `${program} ${script}; true`]);
    expect(report.spans.map(({ name, seconds }) => [name, seconds > 0.199])).toEqual([
      ['train', true],
      ['batches', true],
    ]);
  });

  test('two programs of one batch script are two jobs', async () => {
    const both = `${python('g.step(); g.step()').join(' ')} & ${node('g.step(); g.step();').join(' ')}; wait`;
    const { report } = await recorded(['sh', '-c', both], {
      SLURM_JOB_ID: '77',
      SLURM_PROCID: '0',
    });
    expect(report.steps.map(({ job }) => job)).toEqual(
      Array(2).fill(expect.stringMatching(/^77\/pid-\d+$/)),
    );
  });

  test('--torch-steps leaves another sitecustomize working', async () => {
    const PYTHONPATH = join(scratchFile('sitecustomize.py', 'print("theirs")'), '..');
    expect(
      (await record([...ONE_GPU, '--torch-steps', '--', 'python3', '-c', 'pass'], { PYTHONPATH }))
        .stdout,
    ).toContain('theirs\n');
  });
});

test('Node has the same', async () => {
  const { counts, marks, report, stdout } = await recorded(
    node(`g.phase('train');
      const wait = (ms) => g.span('wait', () => new Promise((resolve) => setTimeout(resolve, ms, ms)));
      console.log(await Promise.all([wait(100), wait(300)]), g.span('plain', () => 1));
      await g.span('failing', async () => { throw new Error(); }).catch(() => {});
      const open = g.begin('open'); open.end(); open.end();
      g.step(); g.step(); g.instant('now');`),
    { RANK: '2', GPU_NATIVE_JOB: 'mine' },
  );
  expect([stdout, counts, report.skippedMarks]).toEqual([
    '[ 100, 300 ] 1\n',
    { train: 1, wait: 2, plain: 1, failing: 1, open: 1 },
    {},
  ]);
  expect(report.spans.find(({ name }) => name === 'wait').maxSeconds).toBeGreaterThan(0.29);
  expect(marks.findLast(({ mark }) => mark === 'step')).toMatchObject({
    step: 2,
    rank: 2,
    job: 'mine',
    phase: 'train',
  });
});

test('a shell has them too, though each mark is a connection of its own', async () => {
  const mark = `${process.execPath} ${cliPath} mark`;
  const { report } = await recorded([
    'sh',
    '-c',
    `${mark} step; ${mark} begin copy; sleep 0.5; ${mark} end copy; ${mark} step --step 2; ${mark} begin never`,
  ]);
  expect(report).toMatchObject({
    spans: [{ name: 'copy', count: 1 }],
    steps: [{ count: 1 }],
    skippedMarks: { unmatched: 1 },
  });
  expect(report.spans[0].seconds).toBeGreaterThan(0.5);
  expect(await cli(['mark', 'begin', 'alone'])).toEqual({ status: 0, stdout: '', stderr: '' });
  expect(
    await cli(['mark', 'step'], { GPU_NATIVE_MARKS: join(scratch(), 'absent') }),
  ).toMatchObject({ status: 0, stderr: expect.stringContaining('nothing takes marks') });
  for (const args of [['begin'], ['start', 'a'], ['step', '--step', 'x']])
    expect((await cli(['mark', ...args])).status).toBe(2);
});

describe.for([
  [
    'Python',
    () =>
      python(`import signal; signal.signal(signal.SIGPIPE, signal.SIG_DFL)
for i in range(100000):
    with g.span("work"): g.step()
print(len(g._connection.unsent) < 17 << 20)`),
  ],
  [
    'Node',
    () =>
      node(`for (let i = 0; i < 60000; i++) { g.span('work', () => g.step()); if (i % 500 === 0) await new Promise(setImmediate); }
    await g.flush(); console.log('True');`),
  ],
])('the client for %s neither blocks nor raises when the sidecar', ([, script]) => {
  test.for([
    ['is absent', undefined],
    ['never reads', (socket) => socket.pause()],
    ['dies', (socket) => socket.once('data', () => socket.destroy())],
  ])('%s', async ([, behave]) => {
    const path = join(scratch(), 'marks');
    if (behave) {
      const server = createServer((socket) => behave(socket.on('error', () => {}).unref())).listen(
        path,
      );
      onTestFinished(() => void server.close());
      await once(server, 'listening');
    }
    const [program, ...args] = script();
    expect(
      await run(program, args, { GPU_NATIVE_MARKS: path, PYTHONPATH: join(root, 'python') }),
    ).toEqual({ status: 0, stdout: 'True\n', stderr: '' });
  });
});
