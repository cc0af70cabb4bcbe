// The sections that come from nvidia-smi. Their titles are those of nvidia_gpu_exporter's captures.

import { spawn } from 'node:child_process';
import { systemMessage } from '../core/errors.js';
import type { Section } from './section.js';

const MOST_BYTES = 2 * 2 ** 20;
// pmon and dmon take a second for each sample.
const SAMPLES = 5;
const TABLES = ['gpu', 'compute-apps', 'accounted-apps', 'retired-pages'] as const;
const TABLE_TITLES: Readonly<Record<string, string>> = {
  gpu: 'query-gpu (csv, what the exporter parses)',
  'compute-apps': 'query-compute-apps (per-process)',
};

/** Each property's help begins with a line of its names in quotes. */
function fieldsIn(help: string): string[] {
  return [...help.matchAll(/(?<=\n\s*\n)"([\w.]+)"/g)].map((match) => match[1]!);
}

export class NvidiaSmi {
  readonly #fields = new Map<string, string[]>();
  /** Why it is not run any more. */
  failure: string | undefined;

  constructor(private readonly patienceMs: number) {}

  async capabilities(): Promise<Section[]> {
    const sections = await this.#runAll('capabilities', [
      ['version', '--version'],
      ['help (-h)', '-h'],
      ...TABLES.map((table) => [`help-query-${table}`, `--help-query-${table}`]),
      ['list (-L)', '-L'],
      ['topo -m', 'topo', '-m'],
      ['nvlink -s', 'nvlink', '-s'],
    ]);
    for (const table of TABLES) {
      const help = sections.find(({ title }) => title === `help-query-${table}`);
      this.#fields.set(table, fieldsIn(help?.body ?? ''));
    }
    const body = this.#fields.get('gpu')?.join('\n');
    const title = 'query-gpu field list (derived, used for query-gpu above)';
    return body ? [...sections, { state: 'capabilities', title, body }] : sections;
  }

  /** After `capabilities`, which finds the fields to ask for. */
  readings(state: string): Promise<Section[]> {
    return this.#runAll(state, [
      ['nvidia-smi (default table)'],
      ['query (-q)', '-q'],
      ...TABLES.map((table) => [
        TABLE_TITLES[table] ?? `query-${table}`,
        `--query-${table}=${this.#fields.get(table)?.join(',')}`,
        '--format=csv',
      ]),
      ['pmon (per-process monitor)', 'pmon', '-c', String(SAMPLES)],
      ['dmon (per-device monitor, incl. PCIe rx/tx)', 'dmon', '-c', String(SAMPLES)],
    ]);
  }

  /** Each command is a title and then arguments. */
  async #runAll(state: string, commands: readonly (readonly string[])[]): Promise<Section[]> {
    const sections: Section[] = [];
    for (const [title = '', ...args] of commands) {
      const body = this.failure === undefined ? await this.#run(args) : undefined;
      if (body !== undefined)
        sections.push({ state, title, command: ['nvidia-smi', ...args].join(' '), body });
    }
    return sections;
  }

  /** What it printed, errors included. Undefined if it could not be started. */
  #run(args: readonly string[]): Promise<string | undefined> {
    const child = spawn('nvidia-smi', args, { stdio: ['ignore', 'pipe', 'pipe'] });
    let output = '';
    for (const stream of [child.stdout, child.stderr]) {
      stream.setEncoding('utf8').on('data', (text) => {
        if (output.length < MOST_BYTES) output += text;
      });
    }
    const patienceMs = this.patienceMs + (args.includes('-c') ? SAMPLES * 2000 : 0);
    return new Promise((resolve) => {
      // A process that is stuck in the driver does not end when it is killed, so nothing waits for it.
      const timer = setTimeout(() => {
        child.kill('SIGKILL');
        this.failure = `nvidia-smi ${args[0]?.split('=')[0] ?? ''} did not end within ${patienceMs} ms`;
        resolve(`${output}\n# ${this.failure}`);
      }, patienceMs);
      child.on('error', (error) => {
        clearTimeout(timer);
        this.failure = `cannot run nvidia-smi: ${systemMessage(error)}`;
        resolve(undefined);
      });
      child.on('close', (status, signal) => {
        clearTimeout(timer);
        resolve(status === 0 ? output : `${output}\n# ended with ${status ?? signal}`);
      });
    });
  }
}
