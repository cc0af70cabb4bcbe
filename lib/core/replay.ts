// What a collector knows of replay. lib/replay/ is loaded only when something is played.

import { loadAddon } from './addon.js';
import type { CollectorEvent } from './types.js';

export interface Replay {
  /** `demo`, or the capture's file name. */
  readonly label: string;
  readonly scenario: string;
  /** Reports each edit of a live file, with a scenario if it was good. Returns what stops it. */
  follow?(onEdit: (event: CollectorEvent, scenario?: string) => void): () => void;
}

/** The engine's settings that make it play a scenario. */
export function replaySettings(scenario: string | undefined): object {
  return scenario ? { nvmlLibrary: loadAddon().replayLibrary, replayScenario: scenario } : {};
}

export function replayNotice(label: string | number): string {
  return label === 'demo' ? 'the GPUs are synthetic (demo)' : `the GPUs are replayed from ${label}`;
}
