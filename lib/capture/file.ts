// The name and the text of a capture.

import { readFileSync } from 'node:fs';
import { hostname, machine, release } from 'node:os';
import { version } from '../core/package.js';
import { NVML_TITLE } from '../replay/nvml-section.js';
import { Mask } from './mask.js';
import { banner, renderSection, type Section } from './section.js';

export interface Capture {
  readonly sections: readonly Section[];
  /** What the load was, if there is a half under load. */
  readonly load?: string | undefined;
  /** What was played, if the GPUs were not real. */
  readonly replay?: string | undefined;
}

const isNvml = ({ title }: Section) => title.startsWith(NVML_TITLE);

/** `linux-x86_64__nvidia-h200__590.48.01`, without the extension. */
export function captureName({ sections }: Capture): string {
  const part = (call: string, otherwise: string) => {
    const text = new RegExp(`^${call}\\(\\) = 0 "(.*)"$`, 'm').exec(
      sections.find(isNvml)?.body ?? '',
    )?.[1];
    return (
      text
        ?.toLowerCase()
        .match(/[a-z\d]+(\.[a-z\d]+)*/g)
        ?.join('-') ?? otherwise
    );
  };
  return [
    `linux-${machine()}`,
    part('nvmlDeviceGetName', 'no-gpu'),
    part('nvmlSystemGetDriverVersion', 'no-driver'),
  ].join('__');
}

function distribution(): string {
  try {
    return (
      /^PRETTY_NAME="?(.*?)"?$/m.exec(readFileSync('/etc/os-release', 'utf8'))?.[1] ?? 'unknown'
    );
  } catch {
    return 'unknown';
  }
}

function header({ load = 'none', replay }: Capture, masked: boolean): string {
  const facts = {
    collected_at: new Date().toISOString().replace(/\.\d+/, ''),
    masked: masked ? 'yes' : 'no',
    os: `linux (${distribution()})`,
    kernel: release(),
    arch: machine(),
    load,
    ...(replay && { replay: `${replay} (these GPUs were not real)` }),
  };
  const lines = Object.entries(facts).map(
    ([name, value]) => `${name}:`.padEnd(16) + value.replace(/\s+/g, ' '),
  );
  return `${banner(`gpu-native ${version} GPU capture`)}\n${lines.join('\n')}\n`;
}

function withMask(capture: Capture): Capture {
  const mask = new Mask(capture.sections.map(({ body }) => body).join('\n'), hostname());
  const maskBody = (section: Section) => {
    const isFixedText = isNvml(section) || /^help|field list/.test(section.title);
    return mask.devices(isFixedText ? section.body : mask.host(section.body));
  };
  const maskText = (text: string | undefined) => text && mask.devices(mask.host(text));
  return {
    sections: capture.sections.map((section) => ({ ...section, body: maskBody(section) })),
    load: maskText(capture.load),
    replay: maskText(capture.replay),
  };
}

export function captureText(capture: Capture, masked: boolean): string {
  const shown = masked ? withMask(capture) : capture;
  return [header(shown, masked), ...shown.sections.map(renderSection)].join('\n\n');
}
