// Reads a capture: the output of several nvidia-smi commands, each under a "# STATE :: TITLE" line.

import { stripVTControlCharacters } from 'node:util';
import { GpuNativeError, quote } from '../core/errors.js';
import { readTextFile } from '../core/text-file.js';
import {
  FIELDS,
  isAbsent,
  type PlayedGpu,
  type PlayedMachine,
  parseField,
  TEXT_FIELDS,
} from './fields.js';

const MOST_MIB = 16;
const MOST_GPUS = 64;
const NVML_UNKNOWN_ERROR = 999;

interface Line {
  readonly number: number;
  readonly text: string;
}

interface Section {
  readonly state: string;
  readonly title: string;
  readonly lines: Line[];
}

class Malformed extends Error {
  constructor(message: string, line?: Line) {
    super(line ? `line ${line.number}: ${message}` : message);
  }
}

function splitSections(text: string): Section[] {
  const sections: Section[] = [];
  for (const [index, raw] of text.split('\n').entries()) {
    const line = raw.trim();
    const heading = /^#\s*(\w+)\s*::\s*(.+)$/.exec(line);
    if (heading)
      sections.push({
        state: heading[1]!.toLowerCase(),
        title: heading[2]!.replace(/\s+/g, ' '),
        lines: [],
      });
    else if (line !== '' && !line.startsWith('#'))
      sections.at(-1)?.lines.push({ number: index + 1, text: line });
  }
  return sections;
}

function cellsOf({ text }: Line): string[] {
  return text.split(',').map((cell) => cell.trim());
}

function setField(gpu: PlayedGpu, name: string, text: string, line: Line, key = name): void {
  const field = FIELDS.get(name);
  if (isAbsent(text)) return;
  if (TEXT_FIELDS.includes(name) || name === 'driver_version') gpu.texts.set(name, text);
  if (!field) return;
  // A registration that failed has the error's text here.
  const value =
    parseField(field, text) ?? (name === 'fabric.status' ? NVML_UNKNOWN_ERROR : undefined);
  if (value === undefined) throw new Malformed(`${name} cannot be ${quote(text)}`, line);
  gpu.signals.set(key, value);
}

function parseTable([header, ...rows]: readonly Line[]): PlayedGpu[] {
  if (!header || rows.length === 0)
    throw new Malformed('its query-gpu section lists no GPU', header);
  if (rows.length > MOST_GPUS)
    throw new Malformed(`it lists more than ${MOST_GPUS} GPUs`, rows[MOST_GPUS]);
  // Older drivers call clock event reasons throttle reasons.
  const names = cellsOf(header).map((cell) =>
    cell.split('[')[0]!.trim().replace('clocks_throttle_', 'clocks_event_'),
  );
  for (const needed of ['uuid', 'driver_version']) {
    if (!names.includes(needed))
      throw new Malformed(`the query-gpu section has no column ${needed}`, header);
  }
  return rows.map((row) => {
    const cells = cellsOf(row);
    if (cells.length !== names.length) {
      throw new Malformed(
        `${cells.length} values under ${names.length} column names; is the file cut short?`,
        row,
      );
    }
    const gpu: PlayedGpu = { texts: new Map(), signals: new Map(), processes: [] };
    for (const [column, name] of names.entries()) setField(gpu, name, cells[column]!, row);
    return gpu;
  });
}

/** Calls `visit` for each line below one that starts a GPU's part. GPUs come in the table's order. */
function forEachGpuLine(
  lines: readonly Line[],
  start: RegExp,
  gpus: readonly PlayedGpu[],
  visit: (gpu: PlayedGpu, line: Line) => void,
): void {
  let index = -1;
  for (const line of lines) {
    const gpu = gpus[index];
    if (start.test(line.text)) index++;
    else if (gpu) visit(gpu, line);
  }
}

const DETAIL_FIELDS: ReadonlyMap<string, string> = new Map([
  ['Replays Since Reset', 'pcie.replays'],
  ['Tx Throughput', 'pcie.tx'],
  ['Rx Throughput', 'pcie.rx'],
]);

/** From `nvidia-smi -q`, what the table lacks. */
function addDetails(lines: readonly Line[], gpus: readonly PlayedGpu[]): void {
  let pid: number | undefined;
  let type = '';
  forEachGpuLine(lines, /^GPU\s+[\da-f]+:[\da-f]+:/i, gpus, (gpu, line) => {
    const colon = line.text.indexOf(':');
    const label = line.text.slice(0, Math.max(colon, 0)).trim().replace(/\s+/g, ' ');
    const value = line.text.slice(colon + 1).trim();
    const field = DETAIL_FIELDS.get(label);
    if (field) setField(gpu, field, value, line);
    if (label === 'Process ID') pid = parseField({}, value);
    if (label === 'Type') type = value;
    if (label === 'Used GPU Memory' && pid !== undefined) {
      const memoryMib = parseField({}, value);
      if (type.includes('C')) gpu.processes.push({ kind: 'compute', pid, memoryMib });
      if (type.includes('G')) gpu.processes.push({ kind: 'graphics', pid, memoryMib });
    }
  });
}

/** From `nvidia-smi nvlink -s`. */
function addLinks(lines: readonly Line[], gpus: readonly PlayedGpu[]): void {
  forEachGpuLine(lines, /^GPU\s+\d+:/, gpus, (gpu, line) => {
    const [, link, speed] = /^Link\s+(\d\d?):\s*(.+)$/.exec(line.text) ?? [];
    if (link === undefined || speed === undefined) return;
    const active = !/inactive/i.test(speed);
    gpu.signals.set('nvlink.count', Number(link) + 1);
    gpu.signals.set(`nvlink.state@${link}`, Number(active));
    if (active) setField(gpu, 'nvlink.speed', speed, line, `nvlink.speed@${link}`);
  });
}

function parseCapture(text: string, state: string): PlayedMachine {
  const sections = splitSections(stripVTControlCharacters(text));
  const linesOf = (inState: string, title: string) =>
    sections.find((section) => section.state === inState && section.title.startsWith(title))?.lines;
  const table = linesOf(state, 'query-gpu (csv');
  if (!table) {
    const kind = sections.length === 0 ? 'it is not a capture: ' : '';
    throw new Malformed(`${kind}it has no section "# ${state} :: query-gpu (csv)"`);
  }
  const gpus = parseTable(table);
  addDetails(linesOf(state, 'query (-q)') ?? [], gpus);
  addLinks(linesOf('capabilities', 'nvlink -s') ?? [], gpus);

  const driver = gpus[0]?.texts.get('driver_version') ?? '';
  if (!/^\d\S*$/.test(driver))
    throw new Malformed(`driver_version cannot be ${quote(driver)}`, table[1]);
  for (const gpu of gpus) {
    gpu.texts.delete('driver_version');
    gpu.signals.set('energy', 0);
  }
  return { driver, gpus };
}

export async function loadCapture(path: string, state: 'idle' | 'load'): Promise<PlayedMachine> {
  const text = await readTextFile(path, MOST_MIB, 'ERR_GPU_NATIVE_INVALID_CAPTURE');
  try {
    return parseCapture(text, state);
  } catch (error) {
    if (!(error instanceof Malformed)) throw error;
    throw new GpuNativeError('ERR_GPU_NATIVE_INVALID_CAPTURE', `${path}: ${error.message}`);
  }
}
