// The /proc and /sys of a made-up machine with 224 CPUs, in the detail that both collectors need.

import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const CPUS = 224;
const DISKS = 10;
const INTERFACES = 10;
const MOUNTS = 6;
// As on a real machine of this size, whose kernel has several threads for each CPU.
const PROCESSES = 2000;

const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));
const counters = (count: number, seed: number) =>
  times(count, (i) => 1_000_003 * (seed + 7) + 7919 * i).join(' ');
const lines = (count: number, make: (index: number) => string) =>
  `${times(count, make).join('\n')}\n`;

function* files(): Iterable<[path: string, content: string]> {
  const cpuLines = lines(CPUS, (cpu) => `cpu${cpu} ${counters(8, cpu)} 0 0`);
  const rest = `intr 1${' 0'.repeat(4000)}\nctxt 9\nbtime 1700000000\nprocesses 9\nprocs_running 1\nprocs_blocked 0\n`;
  yield ['proc/stat', `cpu  ${counters(8, CPUS)} 0 0\n${cpuLines}${rest}`];
  for (const name of ['meminfo', 'vmstat', 'uptime'])
    yield [`proc/${name}`, readFileSync(`/proc/${name}`, 'utf8')];
  yield [
    'proc/diskstats',
    lines(DISKS, (disk) => ` 259 ${disk} nvme${disk}n1 ${counters(17, disk)}`),
  ];
  yield [
    'proc/net/dev',
    `Inter-|\n face |\n${lines(INTERFACES, (n) => `  eth${n}: ${counters(16, n)}`)}`,
  ];
  yield ['proc/1/mounts', lines(MOUNTS, (n) => `/dev/nvme${n}n1 /data${n} xfs rw 0 0`)];
  for (let n = 0; n < MOUNTS; n++) yield [`data${n}/file`, ''];

  for (let pid = 1; pid <= PROCESSES; pid++)
    yield [`proc/${pid}/stat`, `${pid} (worker) S${' 1'.repeat(49)}\n`];
  yield ['proc/sys/kernel/threads-max', '1000000\n'];
  yield ['proc/sys/kernel/pid_max', '4194304\n'];

  yield ['sys/devices/system/cpu/online', `0-${CPUS - 1}\n`];
  for (let cpu = 0; cpu < CPUS; cpu++) {
    const core = cpu % (CPUS / 2);
    const values = {
      'topology/thread_siblings_list': `${core},${core + CPUS / 2}`,
      'cpufreq/scaling_cur_freq': 2_000_000 + cpu * 1013,
      'cpufreq/scaling_governor': 'performance',
      'cpufreq/scaling_available_governors': 'performance powersave',
      'cpufreq/scaling_driver': 'intel_pstate',
      'cpufreq/scaling_setspeed': '<unsupported>',
      'cpufreq/related_cpus': cpu,
    };
    for (const [name, value] of Object.entries(values))
      yield [`sys/devices/system/cpu/cpu${cpu}/${name}`, `${value}\n`];
  }
}

export function writeHostTree(folder: string, withProcesses: boolean): void {
  for (const [path, content] of files()) {
    if (!withProcesses && /^proc\/\d+\/stat$/.test(path)) continue;
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), content);
  }
}
