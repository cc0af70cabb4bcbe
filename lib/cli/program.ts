import { Command, Option } from 'commander';
import { LIBRARY_SETTINGS, SETTINGS } from '../config/settings.js';
import { version } from '../core/package.js';
import type { CaptureOptions } from './capture.js';
import { addSettings } from './configure.js';
import { log } from './log.js';
import type { ReadFormat } from './read.js';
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

function addSchema(program: Command): void {
  program
    .command('schema')
    .description('Print the catalog of metrics.')
    .option('--json', 'Print JSON, with attributes and Prometheus names.')
    .option('--settings', 'Print the JSON Schema of the configuration file instead.')
    .action(async (options) => (await import('./schema.js')).runSchema(options));
}

export function createProgram(): Command {
  const program = new Command('gpu-native')
    .description('GPU and host metrics, read on native threads.')
    .version(version)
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
  for (const add of [addProbe, addRead, addServe, addCapture, addSchema]) add(program);
  return program;
}
