// In a real terminal: tmux, with a shell in it.

import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { scratch, scratchFile } from '../support/files.js';
import { cleanEnv, cliPath } from '../support/processes.js';
import { madeUpRecording, spanMarks } from '../support/recording.js';
import { program } from './tools.js';

const gpuNative = `${process.execPath} ${cliPath}`;

async function terminal(skip, columns = 120, rows = 30) {
  const [path, folder] = [program('tmux', skip), scratch()];
  const env = cleanEnv({ LANG: 'C.UTF-8', PS1: 'ready> ', HISTFILE: '/dev/null' });
  const tmux = (...args: string[]) =>
    execFileSync(path, ['-S', join(folder, 'socket'), '-f', '/dev/null', ...args], {
      env,
      cwd: folder,
    }).toString();
  // dash, unlike bash, does not mend the terminal's settings after a program.
  tmux('new-session', '-d', '-x', `${columns}`, '-y', `${rows}`, 'dash', '-i');
  onTestFinished(() => void tmux('kill-server'));
  const screen = () => tmux('capture-pane', '-p');
  const state = () => ({
    modes: tmux('display', '-p', '#{alternate_on} #{cursor_flag} #{wrap_flag}'),
    settings: execFileSync('stty', [
      '-g',
      '-F',
      tmux('display', '-p', '#{pane_tty}').trim(),
    ]).toString(),
  });
  await expect.poll(screen).toContain('ready>');
  const foregroundPid = () => {
    const shell = tmux('display', '-p', '#{pane_pid}').trim();
    return Number(readFileSync(`/proc/${shell}/stat`, 'utf8').split(' ')[7]);
  };
  return {
    tmux,
    screen,
    state,
    folder,
    foregroundPid,
    type: (line: string) => tmux('send-keys', line, 'Enter'),
  };
}

test('top shows bars, history, reasons, events and the host, and follows the size', async ({
  skip,
}) => {
  const { tmux, screen, type } = await terminal(skip);
  const set =
    'utilization.gpu=50,power.draw=350,clocks_event_reasons.active=0,1:clocks_event_reasons.sw_thermal_slowdown=Active';
  type(
    `${gpuNative} top --demo --gpus 12 --interval 0.1 --set ${set} --set "3:name=$(printf 'a\\033[2Jb')" --inject gpu=2,error=15 --inject gpu=0,xid=31,afterMs=500`,
  );
  await expect
    .poll(screen)
    .toMatch(/^ {2}0 {2}Demo GPU 80GB +(■+)(·+) +50% .* 350\/700 .* ok +▃{5}/m);
  await expect.poll(screen).toContain('XID 31 on GPU 0');
  const [, filled, empty] = /(■+)(·+) +50%/.exec(screen());
  expect(Math.abs(filled.length - empty.length)).toBeLessThanOrEqual(1);
  for (const part of [
    /^ {2}1 .* thermal/m,
    /^ {2}2 .* failed/m,
    /^ {2}3 {2}a\\x1b\[2Jb/m,
    /^CPU .* load \d/m,
    /^GPU busy 50%/m,
    /synthetic/,
  ])
    expect(screen()).toMatch(part);

  tmux('resize-window', '-x', '60', '-y', '14');
  await expect
    .poll(screen)
    .toMatch(/^gpu-native top.* \d\d:\d\d:\d\d\n[\s\S]*GPUs 1 to \d of 12\n$/);
  expect(screen()).toMatch(/^ {2}1 .* thermal$/m);
  tmux('send-keys', 'Down');
  await expect.poll(screen).toContain('GPUs 2 to');
  tmux('resize-window', '-x', '5', '-y', '2');
  tmux('resize-window', '-x', '200', '-y', '50');
  await expect.poll(screen).toMatch(/^ 11 .* 350\/700/m);
});

test.for(['q', 'C-c', 'C-z', 'SIGTERM', 'SIGHUP', 'a crash'])(
  'top restores the terminal after %s',
  async (ending, { skip }) => {
    const { tmux, screen, state, type, foregroundPid } = await terminal(skip);
    const before = state();
    const crash = scratchFile(
      'crash.cjs',
      "process.on('SIGURG', () => { throw new Error('crashed'); });",
    );
    type(`NODE_OPTIONS='--require ${crash}' ${gpuNative} top --demo`);
    await expect.poll(screen).toContain('q quit');
    expect(state().modes).not.toBe(before.modes);

    if (ending === 'a crash') process.kill(foregroundPid(), 'SIGURG');
    else if (ending.startsWith('SIG')) process.kill(foregroundPid(), ending);
    else tmux('send-keys', ending);
    await expect.poll(() => screen().match(/ready>/g)).toHaveLength(2);
    expect(state()).toEqual(before);
    if (ending === 'a crash') expect(screen()).toContain('Error: crashed');
    if (ending !== 'C-z') return;
    type('fg');
    await expect.poll(screen).toContain('q quit');
    tmux('send-keys', 'q');
    await expect.poll(state).toEqual(before);
  },
);

test('a recorded command has the terminal, and gets one Ctrl-C once', async ({ skip }) => {
  const { tmux, screen, type } = await terminal(skip);
  const script = scratchFile(
    'script.py',
    `import os, signal
signal.signal(signal.SIGINT, lambda *_: print("interrupted"))
print("terminal", all(map(os.isatty, (0, 1, 2))), os.get_terminal_size(os.open("/dev/tty", os.O_RDWR)).columns)
print("typed", input())`,
  );
  type(`${gpuNative} record --demo -- python3 ${script}; echo "status $?"`);
  await expect.poll(screen).toContain('terminal True 120');
  tmux('send-keys', 'C-c');
  await expect.poll(screen).toContain('interrupted');
  await new Promise((resolve) => setTimeout(resolve, 700));
  type('words');
  await expect.poll(screen).toContain('gpu-native: see:');
  expect([screen().match(/interrupted/g).length, screen().includes('typed words')]).toEqual([
    1,
    true,
  ]);
});

test('a long report shows its progress, and clears it', async ({ skip }) => {
  const { tmux, screen, type, folder } = await terminal(skip);
  const gpus = Array(8).fill({ 'hw.power': (t) => 100 + ((t * 100) % 7) });
  const recording = await madeUpRecording({ seconds: 3600, gpus, marks: spanMarks('a', 1, 2) });
  tmux('pipe-pane', `cat > ${folder}/output`);
  type(`${gpuNative} report ${recording} --html page.html`);
  await expect.poll(screen).toMatch(/^gpu-native: wrote page.html$/m);
  expect(readFileSync(join(folder, 'output'), 'utf8')).toMatch(/gpu-native: \w+ \d+%/);
  expect(screen()).not.toContain('%');
});
