// The YAML file of `--live`.

import { type StatsListener, unwatchFile, watchFile } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { layerFromFile } from '../config/file.js';
import { checkReplay, overlay } from '../config/resolve.js';
import type { Layer } from '../config/settings.js';
import { invalidOption, messageOf } from '../core/errors.js';
import type { Replay } from '../core/replay.js';

const POLL_MS = 200;
// An editor may empty the file before it writes it.
const SETTLE_MS = 50;

/** The options may stand alone, or under `replay:` as in a configuration file. */
function asConfiguration(content: Record<string, unknown>): Record<string, unknown> {
  return Object.keys(content).join() === 'replay' ? content : { replay: content };
}

/** The file's options beat the given ones, but its values and faults add to them. */
async function readOptions(path: string, given: Layer): Promise<Layer> {
  const file = await layerFromFile(path, asConfiguration);
  if (file['replay.live']) throw invalidOption(`${path}: a live file cannot name another`);
  const options = { ...given };
  delete options['replay.live'];
  overlay(options, file);
  if (!options['replay.demo'] && !options['replay.capture'])
    throw invalidOption(`${path} does not say what to play; add "demo: true" or "capture: FILE"`);
  checkReplay(options);

  const kept = (name: 'replay.set' | 'replay.setRange') =>
    Object.entries(given[name] ?? {}).filter(
      ([field]) => !(field in { ...file['replay.set'], ...file['replay.setRange'] }),
    );
  return {
    ...options,
    'replay.set': { ...Object.fromEntries(kept('replay.set')), ...file['replay.set'] },
    'replay.setRange': {
      ...Object.fromEntries(kept('replay.setRange')),
      ...file['replay.setRange'],
    },
    'replay.faults': [...(given['replay.faults'] ?? []), ...(file['replay.faults'] ?? [])],
  };
}

export async function prepareLive(
  path: string,
  given: Layer,
  prepare: (options: Layer) => Promise<Replay>,
): Promise<Replay> {
  const load = async () => prepare(await readOptions(path, given));
  const first = await load();
  return {
    ...first,
    follow(onEdit) {
      let stopped = false;
      let scenario = first.scenario;
      let refused = false;
      const report = (severity: 'info' | 'warning', message: string, next?: string) => {
        const event = {
          type: 'replay',
          time: Date.now(),
          severity,
          message,
          attributes: { file: path },
        };
        if (!stopped) onEdit(event, next);
      };
      const apply = async () => {
        await sleep(SETTLE_MS, undefined, { ref: false });
        try {
          const next = await load();
          // The resource, which names what is played, is fixed.
          if (next.label !== first.label) throw new Error(`playing ${next.label} takes a restart`);
          if (next.scenario !== scenario || refused)
            report('info', `applied ${path}`, next.scenario);
          scenario = next.scenario;
          refused = false;
        } catch (error) {
          refused = true;
          report('warning', `the edit is ignored: ${messageOf(error)}`);
        }
      };
      // The first round catches an edit from before the watcher took its first look.
      let rounds = sleep(POLL_MS, undefined, { ref: false }).then(() =>
        stopped ? undefined : apply(),
      );
      const onChange: StatsListener = () => {
        rounds = rounds.then(apply);
      };
      // Polling, unlike inotify, also sees a file that is replaced or behind a link that moves.
      watchFile(path, { interval: POLL_MS, persistent: false }, onChange);
      return () => {
        stopped = true;
        unwatchFile(path, onChange);
      };
    },
  };
}
