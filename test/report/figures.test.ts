// Made-up readings, whose true figures can be worked out by hand.

import { expect, test } from 'vitest';
import { madeUpRecording, messagesOf, reportOf, spanMarks } from '../support/recording.js';

const near = (value: number, within: number) => ({
  asymmetricMatch: (actual) => Math.abs(actual - value) <= within,
  toString: () => `${value} ± ${within}`,
});
const report = async (recording) => reportOf(await madeUpRecording(recording));
const refreshed = (signal) => (seconds: number) =>
  signal(Math.floor(seconds * 10 + 0.35) / 10 - 0.035);
const steady = (watts: number) => ({
  'hw.power.instant': () => watts,
  'hw.energy': refreshed((seconds) => 1e6 + watts * seconds),
});

test('a counter is interpolated at the edges of a span, and to the ends of the recording', async () => {
  const { devices, spans } = await report({
    seconds: 4,
    gpus: [steady(200)],
    marks: spanMarks('a', 1.01, 1.28),
  });
  expect(devices).toMatchObject([
    { energyMethod: 'counter', energyJoules: near(800, 2), meanPowerWatts: near(200, 0.5) },
  ]);
  expect(spans).toMatchObject([{ energyJoules: near(54, 0.5), tooShort: false }]);
});

test("concurrent ranks do not count a GPU's joules twice", async () => {
  const marks = [
    ...spanMarks('a', 1, 3, { connection: 1, rank: 0 }),
    ...spanMarks('a', 2, 5, { connection: 2, rank: 1 }),
  ];
  const { spans, findings } = await report({ seconds: 6, gpus: [steady(100), steady(300)], marks });
  expect(spans).toMatchObject([
    {
      name: 'a',
      count: 2,
      seconds: 4,
      meanSeconds: 2.5,
      energyJoules: near(1600, 1),
      peakPowerWatts: 400,
    },
  ]);
  expect(spans[0].devices).toMatchObject([
    { energyJoules: near(400, 1) },
    { energyJoules: near(1200, 1) },
  ]);
  expect(findings).toContainEqual({
    type: 'straggler',
    message: 'Rank 1 takes 3.00 s in "a", where the others take 2.00 s.',
  });
});

test('each span has its own utilization, peaks and time throttled', async () => {
  const gpu = {
    'hw.power.instant': (t) => (t === 2.5 ? 900 : 100),
    'hw.gpu.utilization hw.gpu.task=general': (t) => (t < 3 ? 1 : 0.5),
    'hw.gpu.memory.usage': (t) => (t < 5 ? 10 : 99),
    'hw.gpu.memory.limit': () => 100,
    'hw.gpu.throttle.active hw.gpu.throttle.reason=thermal': (t) => Number(t >= 3.5),
    'hw.gpu.throttle.active hw.gpu.throttle.reason=idle': () => 1,
  };
  const result = await report({ seconds: 6, gpus: [gpu], marks: spanMarks('a', 2, 4) });
  expect(result.spans).toMatchObject([
    { utilization: near(0.75, 0.002), peakPowerWatts: 900, peakMemoryBytes: 10 },
  ]);
  expect(result.spans[0].throttledSeconds).toEqual({ thermal: near(0.5, 0.01) });
  expect(result.devices).toMatchObject([
    { peakMemoryBytes: 99, throttledSeconds: { thermal: near(2.5, 0.01) } },
  ]);
  expect(messagesOf(result, 'throttled')).toEqual([
    'Throttling (thermal) held down the clocks of GPU 0 for 42% of the time.',
  ]);
  expect(messagesOf(result, 'memory')).toHaveLength(1);
});

test('steps have percentiles, a spread over ranks and an idle share, by job', async () => {
  const steps = (job: string, rank: number, ends: number[]) =>
    ends.map((at) => ({
      mark: 'step',
      at,
      job,
      rank,
      connection: `${job}${rank}`.charCodeAt(0) + rank * 100,
    }));
  const marks = [
    ...steps('a', 0, [0, 1, 2, 3, 8]),
    ...steps('a', 1, [0, 1, 2, 3, 4]),
    ...steps('b', 0, [1, 1.5]),
  ];
  const gpu = { ...steady(100), 'hw.gpu.utilization': (t) => Number(t % 1 < 0.75) };
  const result = await report({ seconds: 8, gpus: [gpu], marks });
  // numpy.percentile([1] * 7 + [5], [50, 90, 99]) is 1, 2.2 and 4.72.
  expect(result.steps).toMatchObject([
    {
      job: 'a',
      count: 4,
      p50Seconds: 1,
      p90Seconds: near(2.2, 1e-9),
      p99Seconds: near(4.72, 1e-9),
      maxSeconds: 5,
      spreadSeconds: 1,
      energyJoulesPerStep: near(150, 1),
    },
    { job: 'b', count: 1, p50Seconds: 0.5 },
  ]);
  expect(messagesOf(result, 'idle')[0]).toBe(
    'The GPU sat idle for 25% of each step of job a: 375 ms of 1.50 s.',
  );
});

test("spans shorter than the sensor's period are said to be", async () => {
  const result = await report({
    seconds: 3,
    gpus: [steady(100)],
    marks: [...spanMarks('short', 1, 1.03), ...spanMarks('long', 1, 2)],
  });
  expect(result.devices[0].sensors[0]).toMatchObject({
    metric: 'hw.energy',
    readings: 301,
    distinct: 31,
    periodSeconds: near(0.1, 0.001),
  });
  expect(messagesOf(result, 'too_short')).toEqual([
    expect.stringMatching(/^Too short to resolve: "short"\. .* every 100 ms/),
  ]);
});

test.for([
  ['is reset', (t) => (t < 5 ? 1e6 + 100 * t : 100 * (t - 5)), 'counter'],
  ['is missing for a while', (t) => (t > 2 && t < 2.7 ? Number.NaN : 100 * t), 'counter'],
  ['is missing for long', (t) => (t > 2 && t < 7 ? Number.NaN : 100 * t), 'integrated'],
  ['never moves', () => 5, 'integrated'],
  ['stops halfway', (t) => 100 * Math.min(t, 5), 'integrated'],
])('a counter that %s gives the right energy', async ([, counter, energyMethod]) => {
  const { devices } = await report({
    seconds: 10,
    gpus: [{ 'hw.power': () => 100, 'hw.energy': refreshed(counter) }],
  });
  expect(devices).toMatchObject([{ energyMethod, energyJoules: near(1000, 12) }]);
});

test('a counter that is read more slowly than it moves is not shifted', async () => {
  const gpu = { 'hw.energy': (t) => 100 * t + 400 * Math.max(0, t - 5) };
  const { spans, devices } = await report({
    seconds: 10,
    hz: 1,
    gpus: [gpu],
    marks: spanMarks('a', 3, 7),
  });
  expect([spans[0].energyJoules, devices[0].sensors[0].limitedBySampling]).toEqual([
    near(1200, 1),
    true,
  ]);
});

test('what is unknown is null, and is not counted as zero', async () => {
  const result = await report({
    seconds: 10,
    gpus: [{ 'hw.power': (t) => (t < 4 ? 100 : Number.NaN) }, { 'hw.temperature': () => 50 }],
  });
  expect(result.devices).toMatchObject([
    { energyJoules: near(400, 1), meanPowerWatts: 100, utilization: null },
    { energyJoules: null, energyMethod: null, meanPowerWatts: null },
  ]);
  expect(messagesOf(result, 'gaps')).toEqual([
    expect.stringContaining('GPU 0 is known for only 40%'),
    expect.stringContaining('no power or energy of GPU 1'),
  ]);
});

test('a span that outlasts the recording is measured up to its end', async () => {
  const result = await report({
    seconds: 4,
    gpus: [steady(100)],
    marks: [{ mark: 'begin', name: 'epoch', at: 1 }],
  });
  expect([result.spans[0].seconds, messagesOf(result, 'marks')]).toEqual([
    3,
    [expect.stringContaining('middle of 1 span')],
  ]);
});

test('power gives the shape of a stall of the counter', async () => {
  const counter = (t) => (t > 10 && t < 12 ? 1000 : 100 * t + 400 * Math.max(0, t - 11));
  const gpu = { 'hw.power': (t) => (t < 11 ? 100 : 500), 'hw.energy': refreshed(counter) };
  const { devices, spans } = await report({
    seconds: 30,
    gpus: [gpu],
    marks: spanMarks('a', 9, 11),
  });
  expect([devices[0].energyMethod, spans[0].energyJoules]).toEqual(['counter', near(200, 6)]);
});

test("a steady workload's period is not taken for its sensor's", async () => {
  const gpu = { 'hw.power': (t) => (t % 4 < 2 ? 100 : 500) };
  const { spans } = await report({ seconds: 20, gpus: [gpu], marks: spanMarks('a', 1, 4) });
  expect(spans).toMatchObject([{ tooShort: false, energyJoules: near(1100, 3) }]);
});

const stepsAt = (ends: number[], more: object) =>
  ends.map((at) => ({ mark: 'step', at, job: 'a', ...more }));

test('processes without a rank each count as one, and a second with the same rank is another run', async () => {
  const of = async (more: object) => {
    const marks = [1, 2].flatMap((pid) => stepsAt([0, 1, 2], { pid, connection: pid, ...more }));
    const { steps } = await report({ seconds: 2, gpus: [steady(100)], marks });
    return steps.map(({ job, count, ranks, energyJoulesPerStep }) => [
      job,
      count,
      ranks.length,
      Math.round(energyJoulesPerStep),
    ]);
  };
  expect(await of({})).toEqual([['a', 2, 2, 100]]);
  expect(await of({ rank: 0 })).toEqual([
    ['a', 2, 1, 100],
    ['a #2', 2, 1, 100],
  ]);
});

test('an evaluation is not charged to a step, but phases within each step are', async () => {
  const [train, evaluate] = ['train', 'eval'].map((phase) => ({ job: 'a', phase }));
  const marks = [
    ...stepsAt([0, 1, 2, 3], train),
    ...spanMarks('eval', 3, 8, evaluate),
    ...stepsAt([9, 10], train),
  ];
  expect((await report({ seconds: 10, marks })).steps).toMatchObject([
    { phase: 'train', count: 4, maxSeconds: 1 },
  ]);
  const within = [0, 1, 2].flatMap((at) => [
    ...stepsAt([at], train),
    ...spanMarks('eval', at, at + 0.5, evaluate),
  ]);
  expect((await report({ seconds: 3, marks: within })).steps).toMatchObject([{ count: 2 }]);
});
