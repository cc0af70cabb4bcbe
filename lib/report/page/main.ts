import type { Block, PageData } from '../page-data.js';
import { addChart } from './chart.js';
import { addTimeline } from './timeline.js';
import { clock, element, View } from './view.js';

const textOf = (id: string) => document.getElementById(id)?.textContent ?? '';

function inflate(base64: string): Promise<ArrayBuffer> {
  const binary = atob(base64);
  const packed = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) packed[i] = binary.charCodeAt(i);
  return new Response(
    new Blob([packed]).stream().pipeThrough(new DecompressionStream('deflate')),
  ).arrayBuffer();
}

async function show(main: HTMLElement): Promise<void> {
  const data: PageData = JSON.parse(textOf('data'));
  const blocks = await inflate(textOf('blocks'));
  const floats = ({ offset, length }: Block) => new Float32Array(blocks, offset, length);
  const rows = data.rows.map((row) => ({
    ...row,
    edges: new Float64Array(blocks, row.edges.offset, row.edges.length),
  }));
  const view = new View(data.seconds || 1e-3);

  const nav = element(main, 'nav');
  const help = element(
    nav,
    'p',
    'Drag or Ctrl+scroll to zoom, Shift+scroll to pan. Lines are means; bands reach the peaks.',
  );
  const range = element(help, 'output');
  element(help, 'button', 'Show all').onclick = () => view.show(0, view.seconds);
  view.onChange(() => {
    range.value = [view.from, view.to]
      .map((time) => clock(time, (view.to - view.from) / 100))
      .join(' to ');
  });
  addTimeline(element(nav, 'div'), rows, view);
  for (const chart of data.charts) {
    const lines = chart.lines.map(({ label, least, mean, peak }) => ({
      label,
      least: floats(least),
      mean: floats(mean),
      peak: floats(peak),
    }));
    addChart(main, { ...chart, lines }, rows, view);
  }
  view.show();
  addEventListener('resize', () => view.show());
  matchMedia('(prefers-color-scheme: dark)').onchange = () => view.show();
}

void show(document.querySelector('main')!);
