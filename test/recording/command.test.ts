// The recorded command runs as if the sidecar were not there.

import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, test } from 'vitest';
import { scratch, scratchFile } from '../support/files.js';
import { cli, cliPath, run } from '../support/processes.js';
import { ONE_GPU, record, reportOf, startRecord } from '../support/recording.js';

/** In a shell, `record` runs the sidecar on one GPU. */
function inShell(script: string, input = '') {
  const folder = join(scratch(), 'recording');
  const env = {
    SIDECAR: `${process.execPath} ${cliPath} record -o ${folder} ${ONE_GPU.join(' ')}`,
  };
  return run('bash', ['-c', script.replace(/\brecord\b/, '$SIDECAR')], env, input).then(
    (result) => ({ ...result, folder }),
  );
}

test('stdin, stdout, arguments and the exit code pass through, and the summary is on stderr', async () => {
  const { stdout, stderr, status, folder } = await inShell(
    `record -- sh -c 'cat; printf "[%s]" "$@"; echo own >&2; sleep 0.3; exit 7' sh --hz 'a b' '' --`,
    'from stdin\n',
  );
  expect([stdout, status]).toEqual(['from stdin\n[--hz][a b][][--]', 7]);
  expect(stderr).toMatch(
    /own\ngpu-native: recorded .*1 GPU used \d+ J.*\n.*gpu-native report .*\n$/,
  );
  expect((await reportOf(folder)).exit).toEqual({ code: 7, signal: null });
});

test('its flags are its own without --, too', async () => {
  expect((await record([...ONE_GPU, 'echo', '--hz', '-o'])).stdout).toBe('--hz -o\n');
});

test('it has the descriptors that it would have alone, and they block', async () => {
  const look = `sh -c 'ls /proc/$$/fd; grep -h flags /proc/$$/fdinfo/[012]; cat <&3; cat <&9' 3< <(echo three) 9<<<nine`;
  const [alone, recorded] = [
    await inShell(`${look} | cat`),
    await inShell(`record -- ${look} | cat`),
  ];
  expect(alone.stdout).toContain('three\nnine\n');
  expect(recorded.stdout).toBe(alone.stdout);
});

test.for([
  ['TERM', 'SIGTERM'],
  ['KILL', 'SIGKILL'],
  ['USR1', 'SIGUSR1'],
  ['SEGV', 139],
])('a command that ends by %s ends the sidecar with %s', async ([signal, status]) => {
  const result = await record([...ONE_GPU, '--', 'sh', '-c', `ulimit -c 0; kill -${signal} $$`]);
  expect([result.status, (await result.report()).exit.signal]).toEqual([status, `SIG${signal}`]);
});

test.for([
  ['no-such-program', 127],
  ['/etc/passwd', 126],
])('%s gives %i, and leaves no recording', async ([program, status]) => {
  const result = await record([...ONE_GPU, '--', program]);
  expect([result.status, existsSync(result.folder)]).toEqual([status, false]);
  expect(result.stderr).toContain(`cannot run ${program}`);
});

describe.for([
  ['the sidecar', 1, ''],
  ['the whole group', -1, ''],
  ['the group that the command has left', -1, 'os.setpgid(0, 0)'],
])('a signal to %s', ([, sign, setUp]) => {
  test('reaches the command once', async () => {
    const signals = ['SIGINT', 'SIGUSR1', 'SIGHUP', 'SIGTERM'];
    const script = `import os, signal, sys\n${setUp}
for name in ${JSON.stringify(signals)}: signal.signal(getattr(signal, name), lambda *_, name=name: print(name, flush=True))
print("ready", flush=True); sys.stdin.read()`;
    const options = { detached: true, stdio: 'pipe' };
    const { child, ended, output } = await startRecord(
      [...ONE_GPU, '--', 'python3', '-c', script],
      {},
      options,
    );
    await expect.poll(() => output.stdout).toBe('ready\n');
    for (const signal of signals) {
      process.kill(sign * child.pid, signal);
      await expect.poll(() => output.stdout).toContain(signal);
    }
    await sleep(700);
    child.stdin.end();
    expect([await ended, output.stdout]).toEqual([0, `ready\n${signals.join('\n')}\n`]);
  });
});

test('under nohup the command ignores a hang-up', async () => {
  const { stdout, status } = await inShell(
    `nohup record -- sh -c 'kill -HUP $$; echo alive'; exit`,
  );
  expect([stdout, status]).toEqual(['alive\n', 0]);
});

describe('the command runs on, and the user is told', () => {
  test('if the addon cannot load', async () => {
    const script = 'import gpu_native\nwith gpu_native.span("work"): print("ran")';
    const result = await record(['--', 'python3', '-c', script], {
      GPU_NATIVE_ADDON: '/nonexistent.node',
    });
    expect(result).toMatchObject({
      status: 0,
      stdout: 'ran\n',
      stderr: expect.stringContaining('nothing is sampled'),
    });
    expect((await result.report()).spans).toMatchObject([{ name: 'work', energyJoules: null }]);
  });

  test('if the folder cannot be made', async () => {
    expect(
      await cli(['record', ...ONE_GPU, '-o', '/proc/self/recording', '--', 'echo', 'ran']),
    ).toMatchObject({
      status: 0,
      stdout: 'ran\n',
      stderr: expect.stringContaining('the recording failed: cannot create'),
    });
  });

  test('if a GPU hangs', async () => {
    const hang = ['--demo', '--gpus', '2', '--inject', 'gpu=1,hang=true,afterMs=1200'];
    const { status, stderr, report } = await record([...hang, '--', 'sleep', '4']);
    expect([status, stderr]).toEqual([0, expect.stringContaining('nvml is degraded')]);
    const { devices, findings } = await report();
    expect(devices[1].energyJoules).toBeLessThan(devices[0].energyJoules / 2);
    expect(findings).toContainEqual({
      type: 'gaps',
      message: expect.stringContaining('GPU 1 is known for only'),
    });
  });

  test('if the disk fills, and what was written can be read', async () => {
    const { stdout, stderr, status, folder } = await inShell(
      `ulimit -f 40; record --hz 1000 -- sh -c 'sleep 4; echo ran'`,
    );
    expect([stdout, status]).toEqual(['ran\n', 0]);
    expect(stderr).toMatch(/recording has stopped: cannot write .*file too large/);
    const report = await reportOf(folder);
    expect([
      report.complete,
      report.seconds > 0.9,
      report.findings.filter(({ type }) => type === 'incomplete').length,
    ]).toEqual([false, true, 1]);
  });

  test('if the sidecar is killed, and all but the last second can be read', async () => {
    const done = scratchFile('done', '');
    const script = `import gpu_native, time
for _ in range(500):
    with gpu_native.span("work"): time.sleep(0.01)
open("${done}", "w").write("done")`;
    const { child, folder } = await startRecord([...ONE_GPU, '--', 'python3', '-c', script], {
      TMPDIR: scratch(),
    });
    await sleep(2200);
    const killedAt = Date.now();
    child.kill('SIGKILL');
    await expect.poll(() => readFileSync(done, 'utf8')).toBe('done');
    const { startTime, seconds, complete, spans } = await reportOf(folder);
    expect([complete, killedAt - startTime - seconds * 1e3 < 1000, spans[0].count > 50]).toEqual([
      false,
      true,
      true,
    ]);
  });
});

test('--duration ends the recording, and not the command', async () => {
  const { stdout, report } = await record([
    ...ONE_GPU,
    '--duration',
    '0.5',
    '--',
    'sh',
    '-c',
    'sleep 3; echo ran; exit 3',
  ]);
  const { seconds, exit } = await report();
  expect([stdout, seconds < 2, exit.code]).toEqual(['ran\n', true, 3]);
});
