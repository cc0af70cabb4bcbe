import { readFile } from 'node:fs/promises';
import { basename } from 'node:path';
import type { Layer } from '../config/settings.js';
import { loadAddon } from '../core/addon.js';
import { invalidOption, quote, suggestion } from '../core/errors.js';
import type { Replay } from '../core/replay.js';
import { loadCapture } from './capture.js';
import { demoMachine } from './demo.js';
import { applyRanges, applySettings, assertGpuExists, withGpuCount } from './edit.js';
import { writeScenario } from './scenario.js';

const RANGE_STEP_MS = 1000;

/** By the names in the library's symbol table, so that there is no second list of them. */
async function assertFunctionExists(name: string): Promise<void> {
  const library = await readFile(loadAddon().replayLibrary, 'latin1');
  const functions: string[] = library.match(/(?<=\0)nvml[A-Z]\w+(?=\0)/g) ?? [];
  if (!functions.includes(name))
    throw invalidOption(`replay has no function ${quote(name)}${suggestion(name, functions)}`);
}

async function prepare(config: Layer): Promise<Replay> {
  const { 'replay.capture': capture, 'replay.gpus': gpus, 'replay.faults': faults } = config;
  const machine = capture
    ? withGpuCount(await loadCapture(capture, config['replay.state'] ?? 'idle'), gpus)
    : demoMachine(gpus);
  const stepMs = Math.max(1, config['replay.refreshMs'] || RANGE_STEP_MS);
  applyRanges(machine, config['replay.setRange'] ?? {}, config['replay.seed'] ?? 0, stepMs);
  applySettings(machine, config['replay.set'] ?? {});
  for (const fault of faults ?? []) {
    assertGpuExists(machine, fault.gpu, 'a fault');
    if (fault.call) await assertFunctionExists(fault.call);
  }
  return {
    label: capture ? basename(capture) : 'demo',
    scenario: writeScenario(machine, {
      faults,
      latencyMs: config['replay.latencyMs'],
      refreshMs: config['replay.refreshMs'],
    }),
  };
}

export async function prepareReplay(config: Layer): Promise<Replay> {
  const seeded = {
    ...config,
    'replay.seed': config['replay.seed'] ?? Math.floor(Math.random() * 2 ** 32),
  };
  const live = config['replay.live'];
  return live ? (await import('./live.js')).prepareLive(live, seeded, prepare) : prepare(seeded);
}
