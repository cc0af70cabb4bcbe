import { join } from 'node:path';
import { chromium } from 'playwright-core';
import { expect, onTestFinished, test } from 'vitest';
import { scratch } from '../support/files.js';
import { cli } from '../support/processes.js';
import { madeUpRecording, spanMarks } from '../support/recording.js';
import { program } from './tools.js';

async function openPage(recording, skip) {
  const executablePath = program('chromium', skip);
  const path = join(scratch(), 'page.html');
  expect((await cli(['report', await madeUpRecording(recording), '--html', path])).status).toBe(0);
  const browser = await chromium.launch({ executablePath });
  onTestFinished(() => browser.close());
  const page = await browser.newPage({ viewport: { width: 1200, height: 900 }, offline: true });
  const trouble: string[] = [];
  page.on(
    'request',
    (request) => request.url().endsWith('/page.html') || trouble.push(request.url()),
  );
  page
    .on('console', (message) => trouble.push(message.text()))
    .on('pageerror', (error) => trouble.push(error.message));
  await page.goto(`file://${path}`);
  await page.waitForSelector(recording.gpus ? 'figure[data-peak]' : 'nav canvas');
  return { page, trouble };
}

const peaks = (page) =>
  page.$$eval('figure', (figures) => figures.map(({ dataset }) => Number(dataset.peak)));

async function drag(page, from: number, to: number) {
  const { x, y, width } = await page.locator('figure .u-over').first().boundingBox();
  await page.mouse.move(x + width * from, y + 20);
  await page.mouse.down();
  await page.mouse.move(x + width * to, y + 20, { steps: 3 });
  await page.mouse.up();
}

/** The share of a chart's width that has paint at a share of its height. */
function painted(page, height: number) {
  return page.$eval(
    'figure',
    (figure, share) => {
      const { offsetLeft, offsetTop, offsetWidth, offsetHeight } = figure.querySelector('.u-over');
      const { data } = figure
        .querySelector('canvas')
        .getContext('2d')
        .getImageData(offsetLeft, offsetTop + offsetHeight * (1 - share), offsetWidth, 1);
      // The grid is grey, and all else has a colour.
      return (
        data.filter((red, i) => i % 4 === 0 && data[i + 3] > 0 && Math.abs(red - data[i + 2]) > 30)
          .length / offsetWidth
      );
    },
    height,
  );
}

test('an hour: one reading of 900 W is drawn, and zooming moves every chart', async ({ skip }) => {
  const gpu = {
    'hw.power.instant': (t) => (t === 3000 ? 900 : 200 + (Math.floor(t * 10) % 7)),
    'hw.gpu.utilization hw.gpu.task=general': (t) => (t < 1800 ? 0.25 : 1),
  };
  const { page, trouble } = await openPage({ seconds: 3600, gpus: [gpu] }, skip);
  expect(await peaks(page)).toEqual([900, 1]);
  expect(await painted(page, 0.8)).toBeGreaterThan(0);

  await drag(page, 0.1, 0.4);
  await expect.poll(() => peaks(page)).toEqual([206, 0.25]);
  expect(await page.textContent('output')).toMatch(/^[56]:\d\d to 2[34]:\d\d$/);
  expect(await page.locator('.u-value').allTextContents()).toEqual(
    expect.arrayContaining([expect.stringMatching(/^20\d W/), '25%']),
  );
  await page.click('button');
  await expect.poll(() => peaks(page)).toEqual([900, 1]);
  expect(trouble).toEqual([]);
});

test('spans are laid over the charts, and their names stay text', async ({ skip }) => {
  const name = '</script><img src=x onerror=console.log(1)>';
  const recording = {
    seconds: 10,
    gpus: [{ 'hw.power': () => 100 }],
    marks: spanMarks(name, 2, 5),
    manifest: { command: [name] },
  };
  const { page, trouble } = await openPage(recording, skip);
  expect([await page.textContent('h1'), await page.textContent('nav label')]).toEqual([name, name]);
  expect(await page.locator('tr', { hasText: name }).locator('td').allTextContents()).toEqual(
    expect.arrayContaining(['3.00 s', '300 J']),
  );
  expect(await painted(page, 0.25)).toBeCloseTo(0.3, 2);
  await page.uncheck('nav input');
  await expect.poll(() => painted(page, 0.25)).toBe(0);
  expect([
    await page.locator('img').count(),
    trouble.filter((text) => !text.includes('willReadFrequently')),
  ]).toEqual([0, []]);
});

test('an empty recording has a page too', async ({ skip }) => {
  const { page, trouble } = await openPage({ seconds: 0 }, skip);
  expect([await page.textContent('ul'), trouble]).toEqual(['No GPU was recorded.', []]);
});
