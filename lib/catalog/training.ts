import { counter, gauge, histogram, type MetricGroup } from './metric.js';

export const JOB = 'gen_ai.training.job_id';
export const RANK = 'gen_ai.training.rank';
export const SPAN_NAME = 'gen_ai.training.span';

export const SPAN_BOUNDS = [
  0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 900, 3600,
];

// biome-ignore format: one metric on each line
export const trainingMetrics: MetricGroup = {
  title: 'Training, from the marks that `serve` takes',
  scope: 'gpu-native.marks',
  attributes: [],
  metrics: [
    gauge('gen_ai.training.step_duration_seconds', 's', 'must', "The time between a rank's last two step marks.", [JOB, RANK]),
    counter('gen_ai.training.steps', '{step}', 'must', 'Step marks of a rank.', [JOB, RANK], { since: 'open' }),
    histogram('gen_ai.training.span.duration', 's', 'should', 'Durations of the spans of one name, such as a checkpoint, over all ranks.', [JOB, SPAN_NAME], { since: 'open', bounds: SPAN_BOUNDS }),
    counter('gpu_native.marks.skipped', '{mark}', 'should', 'Marks that were malformed, oversized, unmatched, dropped by their client or past a limit.', ['reason'], { since: 'open' }),
  ],
};
