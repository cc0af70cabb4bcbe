// Runs the recorded command as if we were not there.

import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import { basename, join } from 'node:path';
import { packageRoot } from '../core/package.js';
import type { Exit } from './format.js';

// Ending ourselves with one of these would put our core dump in place of the command's.
const DUMPING = /^SIG(QUIT|ILL|TRAP|ABRT|BUS|FPE|SEGV|XCPU|XFSZ|SYS)$/;

export interface CommandOptions {
  readonly marksPath: string | undefined;
  readonly hooksOptimizer: boolean;
  readonly descriptors: readonly number[];
}

export function startCommand(
  command: readonly string[],
  { marksPath, hooksOptimizer, descriptors }: CommandOptions,
): ChildProcess {
  const python = join(packageRoot(), 'python');
  // The client comes last, so that a copy in the project is the one that is used.
  const path = [hooksOptimizer && join(python, 'hook'), process.env.PYTHONPATH, python];
  const env = {
    ...process.env,
    PYTHONPATH: path.filter(Boolean).join(':'),
    ...(marksPath && { GPU_NATIVE_MARKS: marksPath }),
  };
  const stdio = Array.from({ length: Math.max(2, ...descriptors) + 1 }, (_, descriptor) =>
    descriptor <= 2 || descriptors.includes(descriptor) ? descriptor : 'ignore',
  );
  // Node forgets at its start that SIGHUP was ignored, but the shell says what it ran.
  const [program = '', ...args] =
    basename(process.env._ ?? '') === 'nohup' ? ['nohup', ...command] : command;
  return spawn(program, args, { env, stdio });
}

/** Ends this process as the command ended, or returns the status that stands for it. */
export function imitateExit({ code, signal }: Exit): number {
  if (!signal) return code ?? 1;
  if (!DUMPING.test(signal)) {
    // Removing the last listener brings back the default action.
    if (signal !== 'SIGKILL') process.on(signal, () => {}).removeAllListeners(signal);
    process.kill(process.pid, signal);
  }
  return 128 + constants.signals[signal as NodeJS.Signals];
}
