import { createRequire } from 'node:module';
import { expect, test } from 'vitest';
import { allocateRing, RingCursor } from '../../lib/core/ring.js';
import { compileLibrary } from '../support/processes.js';

const require = createRequire(import.meta.url);

test('a reader that races a full-speed native writer on a tiny ring sees no torn row', () => {
  const core = ['ring', 'row', 'layout', 'json'].map((name) => `native/core/${name}.cc`);
  const headers = `-I${require('node-api-headers').include_dir}`;
  const writer = require(
    compileLibrary('writer.node', ['test/doubles/ring_writer.cc', ...core], [headers]),
  );
  const ring = allocateRing(16 * 1024);
  const cursor = new RingCursor(ring);

  const seen = { rows: 0, lost: 0, torn: 0, miscounted: 0, overruns: 0, widths: new Set() };
  writer.start(new Float64Array(ring));
  for (
    const end = Date.now() + 40_000;
    (seen.rows < 1e6 || seen.overruns < 100) && Date.now() < end;
  ) {
    for (const { layout, lost, times, values } of cursor.drain()) {
      const { width } = layout;
      for (const [row, number] of times.entries()) {
        const intact = values
          .subarray(row * width, (row + 1) * width)
          .every((value) => value === number);
        if (!intact || width !== (Math.floor(number / 1000) % 2 ? 20 : 3)) seen.torn++;
      }
      seen.rows += times.length;
      seen.lost += lost;
      seen.overruns += Number(lost > 0);
      seen.widths.add(width);
      // Every row that was written is either delivered or counted as lost.
      if (seen.rows + seen.lost !== times.at(-1) + 1) seen.miscounted++;
    }
  }
  writer.stop();

  expect(seen).toMatchObject({ torn: 0, miscounted: 0, widths: new Set([3, 20]) });
  expect(seen.rows).toBeGreaterThan(10_000);
  expect(seen.overruns).toBeGreaterThan(10);
}, 120_000);
