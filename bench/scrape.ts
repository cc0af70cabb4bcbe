import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { writeHostTree } from './host-tree.js';
import { type Result, root, Server, scratchFolder } from './measure.js';

const WARM_UP_SCRAPES = 30;
const SCRAPES = 20;
// What node_exporter needs to report what we do. Its other collectors would only add to its cost.
const COLLECTORS = [
  'cpu',
  'cpufreq',
  'meminfo',
  'vmstat',
  'diskstats',
  'netdev',
  'filesystem',
  'stat',
];

async function seriesOf(server: Server): Promise<number> {
  const text = (await server.scrape('identity')).toString();
  const failed = /^node_scrape_collector_success(.*) 0$/m.exec(text);
  if (failed) throw new Error(`node_exporter cannot read the tree: ${failed[1]}`);
  return text.split('\n').filter((line) => /^\w/.test(line)).length;
}

async function compare(
  name: string,
  withProcesses: boolean,
  collectors: readonly string[],
): Promise<Result> {
  using tree = scratchFolder();
  writeHostTree(tree.path, withProcesses);
  const [proc, sys] = [join(tree.path, 'proc'), join(tree.path, 'sys')];
  using ours = await Server.serve([], {
    HOST_PROC: proc,
    HOST_SYS: sys,
    HOST_ROOT: tree.path,
    GPU_NATIVE_NVML_ENABLED: 'no',
  });
  using peer = await Server.start(
    join(root, '.tools/debian/usr/bin/prometheus-node-exporter'),
    [
      '--web.listen-address=127.0.0.1:0',
      `--path.procfs=${proc}`,
      `--path.sysfs=${sys}`,
      `--path.rootfs=${tree.path}`,
      '--collector.disable-defaults',
      '--no-collector.netdev.netlink',
      ...collectors.map((collector) => `--collector.${collector}`),
    ],
    /msg="Listening on" address=(\S+)/,
  );

  const servers = [ours, peer];
  for (let i = 0; i < WARM_UP_SCRAPES; i++)
    for (const server of servers) await server.scrape('gzip');
  await sleep(1000);
  const series = await Promise.all(servers.map(seriesOf));
  const before = servers.map((server) => server.cpuMs());
  for (let i = 0; i < SCRAPES; i++) {
    for (const server of servers) await Promise.all([server.scrape('gzip'), sleep(500)]);
  }
  const [ourMs = 0, peerMs = 0] = servers.map(
    (server, i) => (server.cpuMs() - before[i]!) / SCRAPES,
  );
  const [ourSeries = 0, peerSeries = 0] = series;
  const detail = `${ourMs.toFixed(1)} ms for ${ourSeries} series, and ${peerMs.toFixed(1)} ms for ${peerSeries}`;
  return { name, value: ourMs / ourSeries / (peerMs / peerSeries), atMost: 1 / 3, detail };
}

export async function* scrape(): AsyncIterable<Result> {
  yield await compare('224-CPU scrape: CPU a series / node_exporter', false, COLLECTORS);
  yield await compare('the same, both counting 2,000 processes', true, [
    ...COLLECTORS,
    'processes',
  ]);
}
