import { counter, gauge, type MetricGroup, updown } from './metric.js';

const cpu = 'cpu.logical_number';
const disk = ['system.device', 'disk.io.direction'];
const mount = ['system.device', 'system.filesystem.mountpoint', 'system.filesystem.type'];
const network = ['network.interface.name', 'network.io.direction'];

// biome-ignore format: one metric on each line
export const hostMetrics: MetricGroup = {
  title: 'Host',
  scope: 'otelcol.system',
  attributes: [],
  metrics: [
    counter('system.cpu.time', 's', 'should', 'Time that a CPU has spent in each mode.', [cpu, 'cpu.mode']),
    gauge('system.cpu.utilization', '1', 'should', 'Share of time neither idle nor waiting for I/O, over at least 250 ms. The point without a CPU number is for all CPUs.', [cpu]),
    gauge('system.cpu.frequency', 'Hz', 'nice', 'Clock frequency of a CPU.', [cpu]),
    updown('system.cpu.logical.count', '{cpu}', 'nice', 'Logical CPUs that are online.'),
    updown('system.cpu.physical.count', '{cpu}', 'nice', 'Cores that are online.'),
    gauge('system.uptime', 's', 'should', 'Time since boot.'),
    updown('system.memory.usage', 'By', 'should', 'Memory by state. The states add up to the total; cached includes reclaimable slabs.', ['system.memory.state']),
    gauge('system.memory.utilization', '1', 'should', 'Memory in the state used, as a share of the total.'),
    updown('system.paging.usage', 'By', 'nice', 'Swap space by state.', ['system.paging.state']),
    gauge('system.paging.utilization', '1', 'nice', 'Share of swap space in use. Absent without swap.'),
    counter('system.paging.faults', '{fault}', 'nice', 'Page faults.', ['system.paging.fault.type']),
    counter('system.paging.operations', '{operation}', 'nice', 'Pages swapped in or out.', ['system.paging.direction']),
    counter('system.disk.io', 'By', 'should', 'Bytes read or written, for block devices that have been used.', disk),
    counter('system.disk.operations', '{operation}', 'should', 'Completed reads or writes.', disk),
    updown('system.filesystem.usage', 'By', 'should', 'Space used, or free for users other than root.', [...mount, 'system.filesystem.state']),
    gauge('system.filesystem.utilization', '1', 'should', 'Used space as a share of used and free, as df shows it.', mount),
    counter('system.network.io', 'By', 'should', 'Traffic of a network interface.', network),
    counter('system.network.packet.count', '{packet}', 'nice', 'Packets of a network interface.', network),
    counter('system.network.packet.dropped', '{packet}', 'should', 'Packets that a network interface dropped.', network),
    counter('system.network.errors', '{error}', 'should', 'Errors of a network interface.', network),
    updown('system.process.count', '{process}', 'nice', 'Processes by state. Sleeping includes waiting for a disk.', ['process.state']),
  ],
};

// biome-ignore format: one metric on each line
export const processMetrics: MetricGroup = {
  title: "The collector's process",
  scope: 'otelcol.process',
  attributes: [],
  metrics: [
    counter('process.cpu.time', 's', 'nice', 'CPU time of the process.', ['cpu.mode'], { since: 'process' }),
    gauge('process.cpu.utilization', '1', 'nice', 'CPU time per second, over at least 250 ms. 1 is one whole CPU.'),
    updown('process.memory.usage', 'By', 'nice', 'Resident memory of the process.', [], { since: 'process' }),
    updown('process.memory.virtual', 'By', 'nice', 'Virtual memory of the process.', [], { since: 'process' }),
    updown('process.thread.count', '{thread}', 'nice', 'Threads of the process.', [], { since: 'process' }),
    updown('process.unix.file_descriptor.count', '{file_descriptor}', 'nice', 'Open descriptors of the process.', [], { since: 'process' }),
  ],
};
