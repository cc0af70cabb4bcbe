import { once } from 'node:events';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, test } from 'vitest';
import { root } from './support/files.js';
import { run, startProgram } from './support/processes.js';

const example = (name: string) => [join(root, 'examples', name), '--demo'];

test("otel-sdk exports the GPUs' metrics with the application's", async () => {
  const { status, stdout, stderr } = await run(process.execPath, example('otel-sdk.mjs'));
  expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  expect(stdout).toContain("name: 'hw.power'");
  expect(stdout).toContain("name: 'trainer.batches'");
});

test("prom-client serves the GPUs' metrics with the default ones", async () => {
  const { child } = startProgram(process.execPath, example('prom-client.mjs'), { PORT: '0' });
  const [url] = await once(createInterface(child.stdout), 'line');
  const text = await (await fetch(url)).text();
  expect(text.match(/^hw_power_watts\{/gm)).toHaveLength(8);
  expect(text).toMatch(/^nodejs_heap_size_used_bytes \d/m);
});

test('worker-ring finds a peak for each GPU', async () => {
  const { status, stdout } = await run(process.execPath, example('worker-ring.mjs'));
  expect([status, stdout.match(/^GPU \d: [5-7]\d\d W at most$/gm)?.length]).toEqual([0, 8]);
});

test('replay-test passes', async () => {
  const args = ['--test-reporter=tap', ...example('replay-test.mjs')];
  expect(await run(process.execPath, args)).toMatchObject({
    status: 0,
    stdout: expect.stringContaining('# pass 1'),
  });
});
