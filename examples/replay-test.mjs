// A unit test of your own GPU logic, on a machine with no GPU. Try: node replay-test.mjs

import assert from 'node:assert/strict';
import { test } from 'node:test';
import { open } from 'gpu-native';

/**
 * The code under test: the GPUs that should get no new work.
 * @param {import('gpu-native').Snapshot} snapshot
 */
function gpusToAvoid(snapshot) {
  const unfit = snapshot.points().filter(({ name, attributes, value = 0 }) => {
    if (name === 'hw.temperature') return value > 90;
    return name === 'hw.status' && attributes['hw.state'] === 'failed' && value === 1;
  });
  return new Set(unfit.map(({ attributes }) => attributes['gpu.index']));
}

test('a hot GPU and a lost one are avoided', async (t) => {
  const collector = await open({
    replay: { demo: true, set: { '2:temperature.gpu': 95 }, faults: [{ gpu: 5, error: 15 }] },
  });
  t.after(() => collector.close());
  assert.deepEqual(gpusToAvoid(await collector.read()), new Set([2, 5]));
});
