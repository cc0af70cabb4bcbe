import { type Config, SETTINGS } from '../config/settings.js';
import type { CollectorEvent, Feature, FeatureState } from './types.js';

export const FEATURE_STATES: readonly FeatureState[] = [
  'active',
  'disabled',
  'unavailable',
  'degraded',
  'fault',
];

/** The features of native/sources/sources.cc, and the setting that switches each. */
const SOURCES = [
  { name: 'nvml', setting: 'nvml', gpuVendor: true },
  { name: 'host_metrics', setting: 'hostMetrics', gpuVendor: false },
  { name: 'process_metrics', setting: 'hostMetrics', gpuVendor: false },
] as const;

export function requestedSources(config: Config): string[] {
  return SOURCES.filter(({ setting }) => config[setting]).map(({ name }) => name);
}

export function isWorking({ state }: Feature): boolean {
  return state === 'active' || state === 'degraded';
}

function vendorMetrics(vendors: readonly Feature[]): Feature {
  const name = 'vendor_metrics';
  if (vendors.some(isWorking)) return { name, state: 'active' };
  const names = vendors.map((vendor) => vendor.name).join(', ');
  return vendors.every(({ state }) => state === 'disabled')
    ? { name, state: 'disabled', reason: `every GPU source is disabled (${names})` }
    : { name, state: 'unavailable', reason: 'no GPU source is working', hint: `see ${names}` };
}

/** Every feature, given the states of the sources that were requested. */
export function listFeatures(requested: readonly Feature[]): Feature[] {
  const stateOf = ({ name, setting }: (typeof SOURCES)[number]): Feature =>
    requested.find((feature) => feature.name === name) ?? {
      name,
      state: 'disabled',
      reason: 'switched off',
      hint: `set ${SETTINGS[setting].variables?.[0]}=true, or the option ${setting}`,
    };
  const vendors = SOURCES.filter(({ gpuVendor }) => gpuVendor).map(stateOf);
  const others = SOURCES.filter(({ gpuVendor }) => !gpuVendor).map(stateOf);
  return [...vendors, vendorMetrics(vendors), ...others];
}

const SEVERITIES: Readonly<Record<FeatureState, CollectorEvent['severity']>> = {
  active: 'info',
  disabled: 'info',
  unavailable: 'warning',
  degraded: 'warning',
  fault: 'error',
};

/** One event for each feature whose state or reason differs between two results of listFeatures. */
export function featureChanges(
  before: readonly Feature[],
  after: readonly Feature[],
): CollectorEvent[] {
  return after
    .filter(({ state, reason }, i) => state !== before[i]?.state || reason !== before[i]?.reason)
    .map(({ name, ...status }) => ({
      type: 'feature',
      time: Date.now(),
      severity: SEVERITIES[status.state],
      message: `${name} is ${status.state}${status.reason ? `: ${status.reason}` : ''}`,
      attributes: { feature: name, ...status },
    }));
}
