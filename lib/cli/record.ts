import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { catalog } from '../catalog/index.js';
import type { Config } from '../config/settings.js';
import { invalidOption, messageOf, quote, suggestion, systemMessage } from '../core/errors.js';
import { replayNotice } from '../core/replay.js';
import { loadReplay } from '../core/start.js';
import { imitateExit, startCommand } from '../recording/command.js';
import { endOf, environmentOf, statOf } from '../recording/process.js';
import { type Outcome, Sidecar } from '../recording/sidecar.js';
import { SignalRelay } from '../recording/signals.js';
import { assertUnused } from '../recording/writer.js';
import { count, duration, energy, power } from '../report/units.js';
import { preferSmallHeap } from './small-heap.js';
import { printDiagnostic } from './terminal.js';

export interface RecordOptions {
  readonly hz: number;
  readonly metrics?: readonly string[];
  readonly output?: string;
  /** Seconds. */
  readonly duration?: number;
  readonly pid?: number;
  readonly torchSteps?: boolean;
  /** Those above stderr that the command inherits. */
  readonly descriptors: readonly number[];
}

const MOST_WARNINGS = 20;
// As a shell has them.
const EXIT_NOT_FOUND = 127;
const EXIT_NOT_RUNNABLE = 126;

function check(
  { metrics, output, pid, torchSteps }: RecordOptions,
  command: readonly string[],
): void {
  if (metrics?.length === 0) throw invalidOption('--metrics needs at least one name');
  for (const name of metrics ?? []) {
    if (!catalog.has(name))
      throw invalidOption(`there is no metric ${quote(name)}${suggestion(name, catalog.keys())}`);
  }
  if (pid && command.length > 0) throw invalidOption('give --pid or a command, not both');
  if (pid && !statOf(pid)) throw invalidOption(`there is no process ${pid}`);
  if (torchSteps && command.length === 0) throw invalidOption('--torch-steps needs a command');
  if (command[0] === '') throw invalidOption('the command is empty');
  if (output !== undefined) assertUnused(output);
}

/** Stops after a number of them, since stderr is the command's. */
function warner(): (message: string) => void {
  let warnings = 0;
  return (message) => {
    if (warnings++ < MOST_WARNINGS || message.startsWith('recording has stopped'))
      printDiagnostic(`warning: ${message}`);
  };
}

function printSummary({
  folder,
  seconds,
  gpus,
  joules,
  rows,
  lost,
  marks,
  skippedMarks,
}: Outcome): void {
  const parts = [
    count(gpus, 'GPU') + (joules ? ` used ${energy(joules)} at ${power(joules / seconds)}` : ''),
    count(rows, 'row') + (lost > 0 ? ` (${lost} lost)` : ''),
    count(marks, 'mark') + (skippedMarks > 0 ? ` (${skippedMarks} skipped)` : ''),
  ];
  printDiagnostic(`recorded ${duration(seconds)}: ${parts.join('; ')}`);
  const argument = /^[\w./-]+$/.test(folder) ? folder : `'${folder.replaceAll("'", "'\\''")}'`;
  printDiagnostic(`see: gpu-native report ${argument}`);
}

async function finish(sidecar: Sidecar, ending?: Parameters<Sidecar['stop']>[0]): Promise<void> {
  await sidecar.stop(ending);
  const outcome = sidecar.outcome();
  if (outcome) printSummary(outcome);
  if (sidecar.failure)
    printDiagnostic(`the recording ${outcome ? 'is incomplete' : 'failed'}: ${sidecar.failure}`);
}

const afterDuration = ({ duration: seconds }: RecordOptions) =>
  seconds === undefined ? new Promise<never>(() => {}) : sleep(seconds * 1e3);

async function besideCommand(
  sidecar: Sidecar,
  relay: SignalRelay,
  command: readonly string[],
  options: RecordOptions,
): Promise<number> {
  const child = startCommand(command, {
    marksPath: sidecar.marksPath,
    hooksOptimizer: options.torchSteps ?? false,
    descriptors: options.descriptors,
  });
  if (child.pid === undefined) {
    const [error] = await once(child, 'error');
    printDiagnostic(`cannot run ${command[0]}: ${systemMessage(error)}`);
    await sidecar.discard();
    return error.code === 'ENOENT' ? EXIT_NOT_FOUND : EXIT_NOT_RUNNABLE;
  }
  relay.relayTo(child);
  sidecar.follow(child.pid);
  void afterDuration(options).then(() => sidecar.stop());
  // Not `once`, which would give up at an error, such as a signal that may not be passed on.
  await new Promise((resolve) => child.on('exit', resolve).on('error', () => {}));
  const exit = { code: child.exitCode, signal: child.signalCode };
  await finish(sidecar, { exit, cpuSeconds: statOf(process.pid)?.childCpuSeconds });
  return imitateExit(exit);
}

async function alone(
  sidecar: Sidecar,
  stopSignal: Promise<unknown>,
  options: RecordOptions,
): Promise<number> {
  const { pid } = options;
  if (pid) sidecar.follow(pid);
  else if (!options.duration && !sidecar.failure) printDiagnostic('recording until Ctrl-C');
  await Promise.race([
    stopSignal,
    sidecar.failed,
    afterDuration(options),
    ...(pid ? [endOf(pid)] : []),
  ]);
  await finish(sidecar);
  return sidecar.failure ? 1 : 0;
}

/** Returns the exit status. */
export async function runRecord(
  config: Config,
  options: RecordOptions,
  command: readonly string[],
): Promise<number> {
  check(options, command);
  preferSmallHeap();
  const { hz, metrics, output, pid } = options;
  const replay = await loadReplay(config);
  if (replay) printDiagnostic(replayNotice(replay.label));
  const relay = command.length > 0 ? await SignalRelay.start() : undefined;
  const sidecar = new Sidecar({
    hz,
    metrics,
    output,
    env: (pid && environmentOf(pid)) || process.env,
    subject: relay ? { command } : { pid },
    warn: warner(),
  });
  process.on('uncaughtException', (error) => sidecar.fail(messageOf(error)));
  if (relay) {
    await sidecar.start(config, replay);
    return besideCommand(sidecar, relay, command, options);
  }
  const stopSignal = Promise.race(
    ['SIGINT', 'SIGTERM', 'SIGHUP'].map((signal) => once(process, signal)),
  );
  await sidecar.start(config, replay);
  return alone(sidecar, stopSignal, options);
}
