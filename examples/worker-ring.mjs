// A worker thread finds each GPU's peak power in a 1 kHz ring. Try: node worker-ring.mjs --demo

import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { isMainThread, parentPort, Worker, workerData } from 'node:worker_threads';
import { attachWatch, open } from 'gpu-native';

if (isMainThread) {
  const collector = await open({ replay: { demo: process.argv.includes('--demo') } });
  const watch = await collector.watch({ metrics: ['hw.power.instant'], hz: 1000 });
  const worker = new Worker(new URL(import.meta.url), { workerData: watch.share() });
  const [peaks] = await once(worker, 'message');
  for (const [gpu, watts] of peaks) console.log(`GPU ${gpu}: ${watts.toFixed(0)} W at most`);
  await collector.close();
} else {
  const cursor = attachWatch(workerData);
  /** @type {Map<unknown, number>} */
  const peaks = new Map();
  for (let round = 0; round < 4; round++) {
    await sleep(500);
    for (const { series, values } of cursor.drain()) {
      for (const [i, watts] of values.entries()) {
        const gpu = series[i % series.length]?.attributes['gpu.index'];
        // An unknown reading is NaN, which is never greater.
        if (watts > (peaks.get(gpu) ?? 0)) peaks.set(gpu, watts);
      }
    }
  }
  parentPort?.postMessage(peaks);
}
