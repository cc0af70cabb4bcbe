// Runs the command line, and turns its errors into exit codes.

import { CommanderError } from 'commander';
import { GpuNativeError, messageOf } from '../core/errors.js';
import { createProgram } from './program.js';
import { printDiagnostic } from './terminal.js';

const EXIT_FAULT = 1;
const EXIT_BAD_INPUT = 2;

async function statusOf(descriptors: readonly number[]): Promise<number> {
  try {
    await createProgram(descriptors).parseAsync();
    return Number(process.exitCode ?? 0);
  } catch (error) {
    if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : EXIT_BAD_INPUT;
    if (!(error instanceof GpuNativeError)) throw error;
    printDiagnostic(error.message);
    return error.code.startsWith('ERR_GPU_NATIVE_INVALID_') ? EXIT_BAD_INPUT : EXIT_FAULT;
  }
}

export async function run(descriptors: readonly number[]): Promise<never> {
  let outputFailed = false;
  // A reader that leaves early, such as `head`, is no error. A full disk is one, but not worth stopping for.
  process.stdout.on('error', (error: NodeJS.ErrnoException) => {
    if (error.code === 'EPIPE' || outputFailed) return;
    outputFailed = true;
    printDiagnostic(`cannot write to stdout: ${messageOf(error)}`);
  });
  process.stderr.on('error', () => {});

  // Node makes a pipe non-blocking for all who share it, which would fail the job's own writes.
  if (['record', 'mark'].includes(process.argv[2] ?? '')) {
    for (const stream of [process.stdout, process.stderr])
      (stream as { _handle?: { setBlocking?(on: boolean): void } })._handle?.setBlocking?.(true);
  }

  const status = await statusOf(descriptors);
  await new Promise((resolve) => process.stdout.write('', () => setImmediate(resolve)));
  process.exit(status || (outputFailed ? EXIT_FAULT : 0));
}
