import { mkdirSync } from 'node:fs';
import { cpus } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { installDriver } from '../support/driver.js';
import { scratch, writeTree } from '../support/files.js';
import { cli, run, serve, startProgram } from '../support/processes.js';
import { tool } from './tools.js';

/** Resolves with the address on which a Prometheus program says that it listens. */
function listen(program: string, args: string[]): Promise<string> {
  const { child, ended } = startProgram(program, ['--web.listen-address=127.0.0.1:0', ...args]);
  return new Promise((resolve, reject) => {
    createInterface(child.stderr).on('line', (line) => {
      const address = /msg="Listening on" address=(\S+)/.exec(line)?.[1];
      if (address) resolve(address);
    });
    ended.then((status) => reject(new Error(`${program} ended with ${status}`)));
  });
}

async function startPrometheus(skip, targets: Record<string, string>) {
  const jobs = Object.entries(targets).map(([job_name, target]) => ({
    job_name,
    static_configs: [{ targets: [target] }],
  }));
  const folder = writeTree(scratch(), {
    'config.yml': JSON.stringify({ global: { scrape_interval: '1s' }, scrape_configs: jobs }),
  });
  const args = [`--config.file=${folder}/config.yml`, `--storage.tsdb.path=${folder}/data`];
  const address = await listen(tool('debian/usr/bin/prometheus', skip), args);
  return async (query: string) => {
    const response = await fetch(
      `http://${address}/api/v1/query?${new URLSearchParams({ query })}`,
    );
    return response.ok
      ? (await response.json()).data.result.map(({ value }) => Number(value[1]))
      : [];
  };
}

test('a real Prometheus scrapes serve, and gives the values back', { timeout: 120_000 }, async ({
  skip,
}) => {
  const name = 'A "B" \\ é';
  const machine = { gpus: 2, set: { 'power.draw': 250.5, '1:power.draw': 100, name } };
  const driver = await installDriver(machine);
  const { url } = await serve(['--prometheus', '127.0.0.1:0'], {
    GPU_NATIVE_NVML_LIB_PATH: driver.library,
  });
  const collectors = ['cpu', 'meminfo', 'stat'].map((collector) => `--collector.${collector}`);
  const node = await listen(tool('debian/usr/bin/prometheus-node-exporter', skip), [
    '--collector.disable-defaults',
    ...collectors,
  ]);
  const query = await startPrometheus(skip, { ours: new URL(url).host, node });
  const eventually = (text: string) =>
    expect.poll(() => query(text), { timeout: 40_000, interval: 250 });

  await eventually('sum(up)').toEqual([2]);
  expect(await query(`sort(hw_power_watts{hw_name=${JSON.stringify(name)}})`)).toEqual([
    100, 250.5,
  ]);
  expect(await query('count(hw_gpu_nvlink_io_bytes_total)')).toEqual([72]);
  expect(await query('count(target_info{telemetry_distro_name="gpu-native"})')).toEqual([1]);
  await eventually('round(irate(hw_energy_joules_total{gpu_index="1"}[1m]), 10)').toEqual([100]);
  await eventually(
    'histogram_quantile(0.5, gpu_native_read_duration_seconds_bucket) > bool 0',
  ).toEqual([1]);

  // This machine's own counters, beside node_exporter's.
  expect(await query('sum(system_memory_usage_bytes) - sum(node_memory_MemTotal_bytes)')).toEqual([
    0,
  ]);
  const [idleGap] = await query(
    'abs(sum(system_cpu_time_seconds_total{cpu_mode="idle"}) - sum(node_cpu_seconds_total{mode="idle"}))',
  );
  expect(idleGap).toBeLessThan(5 * cpus().length);

  await driver.play({ ...machine, faults: [{ gpu: 0, error: 15 }] });
  await eventually('hw_status{gpu_index="0",hw_state="failed"}').toEqual([1]);
  expect(await query('hw_power_watts')).toEqual([100]);
});

test('promtool parses every metric, with mount names that are not UTF-8', async ({ skip }) => {
  const mounts = Buffer.from(
    'a /caf\xe9 xfs\na /caf\xe8 xfs\nb /x\\012"y xfs\nb /x\\012"y xfs\n',
    'latin1',
  );
  const host = writeTree(scratch(), { 'proc/mounts': mounts });
  for (const name of ['caf\xe9', 'caf\xe8', 'x\n"y'])
    mkdirSync(Buffer.from(join(host, name), 'latin1'));

  for (const env of [{}, { HOST_PROC: join(host, 'proc'), HOST_ROOT: host }]) {
    const { stdout } = await cli(
      ['read', '--demo', '--inject', 'xid=13', '--format', 'prometheus'],
      env,
    );
    const series = stdout
      .split('\n')
      .filter((line) => /^\w/.test(line))
      .map((line) => line.slice(0, line.lastIndexOf(' ')));
    expect(new Set(series).size).toBe(series.length);
    if (env.HOST_ROOT)
      expect(
        series.filter((line) => line.startsWith('system_filesystem_utilization')),
      ).toHaveLength(2);

    const { status, stderr } = await run(
      tool('debian/usr/bin/promtool', skip),
      ['check', 'metrics'],
      {},
      stdout,
    );
    // Status 3 is advice on style. OpenTelemetry's conventions have names that end in "count".
    const complaints = stderr
      .split('\n')
      .filter(
        (line) =>
          line && !/^(system|process)_\w+_count .* should not have "_count" suffix/.test(line),
      );
    expect([status, complaints]).toEqual([3, []]);
  }
});
