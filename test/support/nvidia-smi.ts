// What a row of `nvidia-smi --query-gpu --format=csv` means, written apart from the product's own table.

const MIB = 2 ** 20;

/** Field, metric, attributes, the factor to the base unit, and by how much two moments may differ. */
// biome-ignore format: a table
export const TABLE_FIELDS = [
  ['utilization.gpu', 'hw.gpu.utilization', { 'hw.gpu.task': 'general' }, 0.01, 25],
  ['utilization.encoder', 'hw.gpu.utilization', { 'hw.gpu.task': 'encoder' }, 0.01, 25],
  ['utilization.decoder', 'hw.gpu.utilization', { 'hw.gpu.task': 'decoder' }, 0.01, 25],
  ['utilization.memory', 'hw.gpu.memory.controller.utilization', {}, 0.01, 25],
  ['memory.total', 'hw.gpu.memory.limit', {}, MIB, 1],
  ['memory.used', 'hw.gpu.memory.usage', {}, MIB, 16],
  ['memory.free', 'hw.gpu.memory.free', {}, MIB, 16],
  ['memory.reserved', 'hw.gpu.memory.reserved', {}, MIB, 1],
  ['power.draw', 'hw.power', {}, 1, 15],
  ['power.draw.instant', 'hw.power.instant', {}, 1, 40],
  ['enforced.power.limit', 'hw.power.limit', {}, 1, 0.01],
  ['temperature.gpu', 'hw.temperature', { 'hw.sensor_location': 'die' }, 1, 2],
  ['temperature.memory', 'hw.temperature', { 'hw.sensor_location': 'memory' }, 1, 2],
  ['fan.speed', 'hw.fan.speed_ratio', {}, 0.01, 3],
  ['clocks.current.graphics', 'hw.gpu.speed', { 'hw.gpu.clock_domain': 'graphics' }, 1e6, 100],
  ['clocks.current.sm', 'hw.gpu.speed', { 'hw.gpu.clock_domain': 'sm' }, 1e6, 100],
  ['clocks.current.memory', 'hw.gpu.speed', { 'hw.gpu.clock_domain': 'memory' }, 1e6, 1],
  ['pstate', 'hw.gpu.performance_state', {}, 1, 0],
  ['pcie.link.gen.current', 'hw.gpu.pcie.generation', {}, 1, 0],
  ['pcie.link.gen.max', 'hw.gpu.pcie.generation.limit', {}, 1, 0],
  ['pcie.link.width.current', 'hw.gpu.pcie.width', {}, 1, 0],
  ['pcie.link.width.max', 'hw.gpu.pcie.width.limit', {}, 1, 0],
  ['clocks_event_reasons.gpu_idle', 'hw.gpu.throttle.active', { 'hw.gpu.throttle.reason': 'idle' }, 1, 0],
  ['clocks_event_reasons.hw_slowdown', 'hw.gpu.throttle.active', { 'hw.gpu.throttle.reason': 'hw_slowdown' }, 1, 0],
  ['clocks_event_reasons_counters.sw_power_cap', 'hw.gpu.throttle.duration', { 'hw.gpu.throttle.reason': 'power' }, 1e-6, 1e6],
  ['clocks_event_reasons_counters.sw_thermal_slowdown', 'hw.gpu.throttle.duration', { 'hw.gpu.throttle.reason': 'thermal' }, 1e-6, 1e6],
  ['ecc.errors.corrected.volatile.total', 'hw.errors', { 'error.type': 'corrected' }, 1, 0],
  ['ecc.errors.uncorrected.volatile.total', 'hw.errors', { 'error.type': 'uncorrected' }, 1, 0],
  ['ecc.errors.corrected.aggregate.total', 'hw.gpu.ecc.lifetime', { 'error.type': 'corrected' }, 1, 0],
  ['ecc.errors.uncorrected.aggregate.total', 'hw.gpu.ecc.lifetime', { 'error.type': 'uncorrected' }, 1, 0],
  ['remapped_rows.correctable', 'hw.gpu.memory.remapped_rows', { 'error.type': 'corrected' }, 1, 0],
  ['remapped_rows.pending', 'hw.gpu.memory.remap.pending', {}, 1, 0],
  ['retired_pages.double_bit.count', 'hw.gpu.memory.retired_pages', { 'error.type': 'uncorrected' }, 1, 0],
  ['gpu_recovery_action', 'hw.gpu.recovery_action', {}, 1, 0],
  ['fabric.state', 'hw.gpu.fabric.state', {}, 1, 0],
] as const;

const WORDS = {
  'Not Active': 0,
  Active: 1,
  No: 0,
  Yes: 1,
  None: 0,
  'Not Started': 1,
  'In Progress': 2,
  Completed: 3,
};

export function parseTable(csv: string): Record<string, string>[] {
  const [names, ...rows] = csv
    .trim()
    .split('\n')
    .map((line) => line.split(', '));
  return rows.map((cells) =>
    Object.fromEntries(cells.map((cell, i) => [names[i].split(' ')[0], cell])),
  );
}

/** For each field that the row has. The value is undefined where nvidia-smi has none. */
export function expectedFromTable(row: Record<string, string>) {
  return TABLE_FIELDS.filter(([field]) => field in row).map(
    ([field, metric, where, factor, tolerance]) => {
      const number = WORDS[row[field]] ?? Number.parseFloat(row[field].replace(/^P/, ''));
      return {
        field,
        metric,
        where,
        value: Number.isNaN(number) ? undefined : number * factor,
        tolerance: tolerance * factor,
      };
    },
  );
}
