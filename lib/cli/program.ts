import { Argument, Command, Option } from 'commander';
import { LIBRARY_SETTINGS, RECORD_SETTINGS, SETTINGS } from '../config/settings.js';
import { integer, list, number, path } from '../config/value-types.js';
import { version } from '../core/package.js';
import { MARK_KINDS } from '../marks/protocol.js';
import type { CaptureOptions } from './capture.js';
import { addSettings, typed } from './configure.js';
import { log } from './log.js';
import type { ReadFormat } from './read.js';
import type { RecordOptions } from './record.js';
import { printDiagnostic } from './terminal.js';

// Even behind a reader that has just got stuck, a scrape's data is then under a second old.
const SERVE_TIMEOUT_MS = 900;

const warnOnStderr = (message: string) => printDiagnostic(`warning: ${message}`);

function addProbe(program: Command): void {
  const command = program
    .command('probe')
    .description('Show the devices, the state of every feature, and what would enable the rest.')
    .option('--json', 'Print JSON.');
  const configure = addSettings(command, LIBRARY_SETTINGS);
  command.action(async ({ json = false }: { json?: boolean }) => {
    const { runProbe } = await import('./probe.js');
    await runProbe(await configure({ mode: 'all' }, warnOnStderr), json);
  });
}

function addRead(program: Command): void {
  const command = program
    .command('read')
    .description('Print one snapshot.')
    .addOption(
      new Option('--format <format>', 'How to print it.')
        .choices(['table', 'json', 'prometheus'])
        .default('table'),
    );
  const configure = addSettings(command, LIBRARY_SETTINGS);
  command.action(async ({ format }: { format: ReadFormat }) => {
    const { runRead } = await import('./read.js');
    await runRead(await configure({}, warnOnStderr), format);
  });
}

function addServe(program: Command): void {
  const command = program
    .command('serve')
    .description('Serve metrics to Prometheus, or send them over OTLP.');
  const configure = addSettings(command, SETTINGS);
  command.action(async () => {
    const { runServe } = await import('./serve.js');
    const config = await configure(
      { mode: 'all', timeoutMs: SERVE_TIMEOUT_MS },
      (message, variable) => log('WARN', message, { variable }),
    );
    await runServe(config);
  });
}

function addCapture(program: Command): void {
  const command = program
    .command('capture')
    .description('Write one masked file that describes the GPUs, for a bug report or for replay.')
    .argument('[command...]', 'A workload to run for the half under load. Put -- before it.')
    .option('-o, --output <path>', 'The file, or its folder. The default is this folder.')
    .option('--load', 'Also capture under load, once a GPU is busy.')
    .option('--no-mask', 'Keep UUIDs, serial numbers and the host name.');
  const configure = addSettings(command, LIBRARY_SETTINGS);
  command.action(async (workload: string[], options: CaptureOptions) => {
    const { runCapture } = await import('./capture.js');
    await runCapture(await configure({ mode: 'all' }, warnOnStderr), options, workload);
  });
}

function addTop(program: Command): void {
  const command = program
    .command('top')
    .description('Show the GPUs and the host live in the terminal.')
    .addOption(
      typed('--interval <seconds>', 'The time between readings.', number(0.1, 3600)).default(1),
    );
  const configure = addSettings(command, LIBRARY_SETTINGS);
  command.action(async ({ interval }: { interval: number }) => {
    const { runTop } = await import('./top.js');
    await runTop(await configure({}, warnOnStderr), interval);
  });
}

function addRecord(program: Command, descriptors: readonly number[]): void {
  const command = program
    .command('record')
    .description('Record the GPUs and the host beside a command, a process, or for a time.')
    .argument('[command...]', 'The command to run. Put -- before it.')
    .passThroughOptions()
    .addOption(
      typed(
        '--hz <rate>',
        'Readings per second of power and energy.',
        number(0.01, 10_000),
      ).default(100),
    )
    .addOption(typed('--metrics <names>', 'Record only these, separated by commas.', list()))
    .addOption(
      typed(
        '-o, --output <folder>',
        'A new or empty folder. The default is named after the time.',
        path,
      ),
    )
    .addOption(typed('--duration <seconds>', 'Stop recording after this long.', number(0.001, 2e6)))
    .addOption(
      typed('--pid <pid>', 'Record beside a running process, until it ends.', integer(1, 2 ** 22)),
    )
    .option('--torch-steps', "Mark a step after each step of PyTorch's optimizer.");
  const configure = addSettings(command, RECORD_SETTINGS);
  command.action(async (recorded: string[], options: RecordOptions) => {
    const { runRecord } = await import('./record.js');
    // A GPU that sleeps until the command uses it should be found soon after.
    const config = await configure({ retryIntervalMs: 5000 }, warnOnStderr);
    process.exitCode = await runRecord(config, { ...options, descriptors }, recorded);
  });
}

function addReport(program: Command): void {
  program
    .command('report')
    .description('Say where the time and the energy of a recording went.')
    .argument('<folder>', 'The recording.')
    .option('--json', 'Print JSON.')
    .addOption(typed('--html <file>', 'Write a self-contained page with charts.', path))
    .addOption(typed('--perfetto <file>', 'Write a trace for Perfetto.', path))
    .addOption(typed('--csv <file>', 'Write the tables as CSV.', path))
    .action(async (folder, options) => (await import('./report.js')).runReport(folder, options));
}

function addMark(program: Command): void {
  program
    .command('mark')
    .description('Send one mark to the socket named by GPU_NATIVE_MARKS.')
    .addArgument(new Argument('<kind>', 'What to mark.').choices(MARK_KINDS))
    .argument('[name]', 'The name of the span or the instant.')
    .option('--id <id>', 'Tells overlapping spans of one name apart.')
    .option('--step <number>', "The step's number.")
    .option('--phase <name>', 'The phase, such as eval.')
    .action(async (kind, name, options) =>
      (await import('./mark.js')).runMark(kind, name, options),
    );
}

function addSchema(program: Command): void {
  program
    .command('schema')
    .description('Print the catalog of metrics.')
    .option('--json', 'Print JSON, with attributes and Prometheus names.')
    .option('--settings', 'Print the JSON Schema of the configuration file instead.')
    .action(async (options) => (await import('./schema.js')).runSchema(options));
}

/** `descriptors` are those above stderr that this process was given. */
export function createProgram(descriptors: readonly number[] = []): Command {
  const program = new Command('gpu-native')
    .description('GPU and host metrics, read on native threads.')
    .version(version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      outputError: (text) =>
        printDiagnostic(
          text
            .trim()
            .replace(/^error: /, '')
            .replace(/\n(?=\(Did)/, ' '),
        ),
    });
  for (const add of [
    addProbe,
    addRead,
    addTop,
    addServe,
    addRecord,
    addReport,
    addMark,
    addCapture,
    addSchema,
  ])
    add(program, descriptors);
  return program;
}
