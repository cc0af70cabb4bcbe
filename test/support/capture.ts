// A small made-up capture of two GPUs, in the form of the real ones.

const bar = '#'.repeat(80);
const section = (title: string, command: string, body: string) =>
  `${bar}\n# ${title}\n# $ ${command}\n${bar}\n${body}\n\n`;

const columns =
  'driver_version, name, uuid, pci.bus_id, pstate, clocks_event_reasons.active, memory.total [MiB], memory.reserved [MiB], memory.used [MiB], memory.free [MiB], utilization.gpu [%], utilization.memory [%], temperature.gpu, temperature.memory, power.draw [W], fan.speed [%]';

const row = (bus: string, busy: number, watts: string) =>
  `550.54.15, Test GPU, GPU-00000000-0000-0000-0000-000000000000, 00000000:${bus}:00.0, P0, 0x0000000000000004, 1000 MiB, 100 MiB, 300 MiB, 600 MiB, ${busy} %, 5 %, 41, N/A, ${watts} W, [N/A]`;

const details = (bus: string, replays: number) =>
  `GPU 00000000:${bus}:00.0\n    PCI\n        Replays Since Reset    : ${replays}\n`;

export const smallCapture = [
  section(
    'capabilities :: nvlink -s',
    'nvidia-smi nvlink -s',
    'GPU 0: Test GPU (UUID: GPU-0)\n\t Link 0: 25 GB/s\n\t Link 1: <inactive>\nGPU 1: Test GPU (UUID: GPU-0)',
  ),
  section('idle :: query (-q)', 'nvidia-smi -q', details('3B', 4) + details('AF', 7)),
  section(
    'idle :: query-gpu (csv, what the exporter parses)',
    'nvidia-smi --query-gpu=... --format=csv',
    [columns, row('3B', 0, '60.25'), row('AF', 2, '61.50')].join('\n'),
  ),
].join('');
