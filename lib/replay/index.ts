import { basename } from 'node:path';
import type { Layer } from '../config/settings.js';
import type { Replay } from '../core/collector.js';
import { loadCapture } from './capture.js';
import { demoMachine } from './demo.js';
import { applySettings, assertGpuExists, withGpuCount } from './edit.js';
import { writeScenario } from './scenario.js';

export async function prepareReplay(config: Layer): Promise<Replay> {
  const { 'replay.capture': capture, 'replay.gpus': gpus, 'replay.faults': faults } = config;
  const machine = capture
    ? withGpuCount(await loadCapture(capture, config['replay.state'] ?? 'idle'), gpus)
    : demoMachine(gpus);
  applySettings(machine, config['replay.set'] ?? {});
  for (const fault of faults ?? []) assertGpuExists(machine, fault.gpu, 'a fault');
  return {
    label: capture ? basename(capture) : 'demo',
    scenario: writeScenario(machine, {
      faults,
      latencyMs: config['replay.latencyMs'],
      refreshMs: config['replay.refreshMs'],
    }),
  };
}
