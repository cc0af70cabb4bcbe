// What `--gpus` and `--set` do to a machine.

import { invalidOption, quote, suggestion } from '../core/errors.js';
import {
  ACTIVE,
  FIELDS,
  isAbsent,
  type PlayedGpu,
  type PlayedMachine,
  parseField,
  REASON_BITS,
  TEXT_FIELDS,
} from './fields.js';

/** The first of `value`, `variant(1)`, `variant(2)`... that is not taken. */
function claim(value: string, taken: Set<string>, variant: (attempt: number) => string): string {
  let free = value;
  for (let attempt = 1; taken.has(free); attempt++) free = variant(attempt);
  taken.add(free);
  return free;
}

const hex = (value: number, digits: number) => value.toString(16).padStart(digits, '0');

/** Repeats or cuts the GPUs to `count`. Each gets its own UUID and address, masked ones too. */
export function withGpuCount(machine: PlayedMachine, count = machine.gpus.length): PlayedMachine {
  const taken = new Set<string>();
  const gpus = Array.from({ length: count }, (_, index) => {
    const gpu = structuredClone(machine.gpus[index % machine.gpus.length]!);
    const uuid = gpu.texts.get('uuid');
    if (uuid)
      gpu.texts.set(
        'uuid',
        claim(uuid, taken, (attempt) => uuid.slice(0, -4) + hex(attempt, 4)),
      );
    const address = gpu.texts.get('pci.bus_id');
    if (address) {
      const [domain, bus = '0', device = '00.0'] = address.split(':');
      const first = Number.parseInt(bus, 16) || 0;
      const onLaterBus = (attempt: number) =>
        `${domain}:${hex((first + attempt) % 256, 2).toUpperCase()}:${device}`;
      gpu.texts.set('pci.bus_id', claim(address, taken, onLaterBus));
    }
    return gpu;
  });
  return { driver: machine.driver, gpus };
}

function setReason(gpu: PlayedGpu, bit: number, active: boolean): void {
  const apply = (reasons: number) => (active ? reasons | bit : reasons & ~bit);
  const reasons = gpu.signals.get('clocks_event_reasons.active') ?? 0;
  gpu.signals.set(
    'clocks_event_reasons.active',
    typeof reasons === 'number'
      ? apply(reasons)
      : { ...reasons, values: reasons.values.map(apply) },
  );
}

function setOnGpu(gpu: PlayedGpu, key: string, name: string, text: string): void {
  const bit = REASON_BITS.get(name);
  const field = bit === undefined ? FIELDS.get(name) : ACTIVE;
  if (!field) {
    if (isAbsent(text)) gpu.texts.delete(name);
    else gpu.texts.set(name, text);
    return;
  }
  const value = parseField(field, text);
  if (value === undefined && (!isAbsent(text) || bit !== undefined)) {
    const words = field.words ? `, ${field.words.map(quote).join(', ')}` : '';
    throw invalidOption(
      `replay cannot set ${name} to ${quote(text)}: it takes a number${words} or N/A`,
    );
  }
  if (bit !== undefined) {
    setReason(gpu, bit, value !== 0);
    return;
  }
  for (const known of [...gpu.signals.keys()].filter((known) => known.startsWith(`${key}@`)))
    gpu.signals.delete(known);
  // NaN hides the value that a single link would otherwise take from all links.
  gpu.signals.set(key, value ?? Number.NaN);
}

const SETTABLE = ['driver_version', ...TEXT_FIELDS, ...FIELDS.keys(), ...REASON_BITS.keys()];

export function assertGpuExists(
  machine: PlayedMachine,
  index: number | undefined,
  what: string,
): void {
  if (index === undefined || index < machine.gpus.length) return;
  throw invalidOption(
    `${what} is for GPU ${index}, but the replay has ${machine.gpus.length}, counted from 0`,
  );
}

/** A key is `FIELD`, with `GPU:` before it for one GPU and `@LINK` after it for one NVLink. */
export function applySettings(
  machine: PlayedMachine,
  settings: Readonly<Record<string, string>>,
): void {
  for (const [target, text] of Object.entries(settings)) {
    const [, gpu, key = '', name = '', link] = /^(?:(\d+):)?((.*?)(@\d\d?)?)$/s.exec(target) ?? [];
    if (!SETTABLE.includes(name) || (link && !FIELDS.get(name)?.perLink)) {
      throw invalidOption(`replay has no field ${quote(key)}${suggestion(name, SETTABLE)}`);
    }
    const index = gpu === undefined ? undefined : Number(gpu);
    assertGpuExists(machine, index, target);
    if (name === 'driver_version') {
      if (!/^\S+$/.test(text))
        throw invalidOption(`replay cannot set driver_version to ${quote(text)}`);
      machine.driver = text;
      continue;
    }
    for (const played of index === undefined ? machine.gpus : [machine.gpus[index]!])
      setOnGpu(played, key, name, text);
  }
}
