import { counter, gauge, type MetricGroup, updown } from './metric.js';

const since = { since: 'open' } as const;

// biome-ignore format: one metric on each line
export const recordedMetrics: MetricGroup = {
  title: 'Only in recordings',
  scope: 'gpu-native.record',
  attributes: [],
  metrics: [
    gauge('hw.power.sampled', 'W', 'should', "Power draw from the driver's buffer of samples, each at its own time. It has the attributes of a GPU."),
    counter('process.tree.cpu.time', 's', 'should', 'CPU time of the recorded process and its descendants, ended ones included.', ['cpu.mode'], since),
    counter('process.tree.disk.io', 'By', 'should', 'What they read from and wrote to block devices.', ['disk.io.direction'], since),
    counter('process.tree.io', 'By', 'should', 'What they passed to read and write calls: the page cache, network file systems and pipes too.', ['disk.io.direction'], since),
    updown('process.tree.memory.usage', 'By', 'should', 'The sum of their resident memory. A page that two share counts twice.', [], since),
    updown('process.tree.processes', '{process}', 'nice', 'How many there are.', [], since),
  ],
};
