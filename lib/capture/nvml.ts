import type { Config } from '../config/settings.js';
import { loadAddon, type Mail } from '../core/addon.js';
import { BatchReader } from '../core/batch-reader.js';
import { type Replay, replaySettings } from '../core/replay.js';
import { frameTranscript, NVML_TITLE } from '../replay/nvml-section.js';
import type { Section } from './section.js';

/** Asks NVML everything once. A call that takes longer than `openTimeoutMs` is given as a hang. */
export async function captureNvml(
  config: Config,
  replay: Replay | undefined,
  state: string,
): Promise<Section> {
  let deliver: (transcript: string) => void;
  const transcript = new Promise<string>((resolve) => {
    deliver = resolve;
  });
  const { Engine } = loadAddon();
  const engine = new Engine(
    { ...config, ...replaySettings(replay?.scenario) },
    ['nvml_capture'],
    () => {
      if (finished) return;
      const mail: Mail = JSON.parse(engine.takeMail());
      if (mail.read) batch.deliver(mail.read);
      if (mail.events[0]) deliver(mail.events[0].message);
    },
  );
  const batch = new BatchReader(engine);
  let finished = false;
  try {
    engine.openSources();
    await batch.read(config.timeoutMs);
    engine.keepAlive(true);
    return {
      state,
      title: `${NVML_TITLE} values and return codes)`,
      body: frameTranscript(await transcript),
    };
  } finally {
    finished = true;
    engine.destroy();
  }
}
