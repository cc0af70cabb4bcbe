import { hostname, release, type } from 'node:os';
import type { Config } from '../config/settings.js';
import { version } from './package.js';
import type { Attributes } from './types.js';

export const REPLAY_ATTRIBUTE = 'gpu_native.replay';

/** `replay` names the source of GPUs that are not real. */
export function describeResource(config: Config, replay: string | undefined): Attributes {
  return Object.freeze({
    'host.name': hostname(),
    'os.type': 'linux',
    'os.description': `${type()} ${release()}`,
    'deployment.environment': 'default',
    ...config.resourceAttributes,
    ...(config.serviceName && { 'service.name': config.serviceName }),
    'telemetry.distro.name': 'gpu-native',
    'telemetry.distro.version': version,
    ...(replay && { [REPLAY_ATTRIBUTE]: replay }),
  });
}
