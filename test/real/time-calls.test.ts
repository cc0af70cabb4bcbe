import { expect, test } from 'vitest';
import { timeCalls } from '../gpu/time-calls.js';
import { installDriver } from '../support/driver.js';

test('the timing tool of test:gpu finds the latency and period that a replay was given', async () => {
  const { stdout } = await timeCalls(
    (await installDriver({ gpus: 1, latencyMs: 2, refreshMs: 200 })).library,
  );
  const [, latency, period] = /field: energy +([\d.]+) ms a call, changes every ([\d.]+) ms/
    .exec(stdout)
    .map(Number);
  expect(latency).toBeGreaterThanOrEqual(2);
  expect(period / 200).toBeCloseTo(1, 0);
});
