import { counter, gauge, histogram, type MetricGroup, updown } from './metric.js';

export const READ_DURATION_BOUNDS = [
  0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5,
];

// biome-ignore format: one metric on each line
export const ownMetrics: MetricGroup = {
  title: "The collector's health",
  scope: 'gpu-native',
  attributes: [],
  metrics: [
    updown('gpu_native.feature.state', '1', 'must', '1 for the state that a feature is in.', ['feature', 'state'], { since: 'open' }),
    histogram('gpu_native.read.duration', 's', 'should', 'Time that a read of all readers took.', [], { since: 'open', bounds: READ_DURATION_BOUNDS }),
    gauge('gpu_native.readers.stuck', '{reader}', 'must', 'Readers in a call that has outlasted its timeout.'),
    gauge('gpu_native.series.dropped', '{series}', 'should', 'Series left out because they are past a limit or repeat another.'),
    counter('gpu_native.events.dropped', '{event}', 'should', 'Events lost because JavaScript did not take them in time.', [], { since: 'open' }),
    counter('gpu_native.export.failures', '{failure}', 'must', 'Exports of serve that failed.', ['exporter'], { since: 'open' }),
  ],
};
