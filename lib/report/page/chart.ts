// One chart: for each pixel, a line through the means and a band from the least to the peak.

import type UPlot from 'uplot';
import { bytes, duration, percent, power } from '../units.js';
import { drawOverlay, type Row } from './timeline.js';
import { AXIS_WIDTH, colour, element, type View } from './view.js';

const HEIGHT = 130;

export interface Envelope {
  readonly least: Float32Array;
  readonly mean: Float32Array;
  readonly peak: Float32Array;
}

export interface Chart {
  readonly title: string;
  readonly unit: string;
  readonly lines: readonly (Envelope & { readonly label: string })[];
}

const FORMATS: Readonly<Record<string, (value: number) => string>> = {
  W: power,
  By: bytes,
  'By/s': (value) => `${bytes(value)}/s`,
  s: duration,
  1: percent,
  Hz: (value) => `${Math.round(value / 1e6)} MHz`,
  Cel: (value) => `${Math.round(value)} °C`,
};

function resample(line: Envelope, view: View, columns: number): Envelope {
  const [least, mean, peak] = [
    new Float32Array(columns),
    new Float32Array(columns),
    new Float32Array(columns),
  ];
  const bucketAt = (column: number) =>
    ((view.from + ((view.to - view.from) * column) / columns) / view.seconds) * line.mean.length;
  for (let column = 0; column < columns; column++) {
    const [from, to] = [bucketAt(column), Math.min(line.mean.length, bucketAt(column + 1))];
    let [low, high, total, weight] = [Infinity, -Infinity, 0, 0];
    for (let i = Math.floor(from); i < to; i++) {
      if (Number.isNaN(line.mean[i])) continue;
      const share = Math.min(to, i + 1) - Math.max(from, i);
      low = Math.min(low, line.least[i]!);
      high = Math.max(high, line.peak[i]!);
      total += line.mean[i]! * share;
      weight += share;
    }
    least[column] = weight > 0 ? low : Number.NaN;
    peak[column] = weight > 0 ? high : Number.NaN;
    mean[column] = total / weight;
  }
  return { least, mean, peak };
}

function drawBand(plot: UPlot, { least, peak }: Envelope): void {
  const width = plot.bbox.width / peak.length;
  for (let column = 0; column < peak.length; column++) {
    if (!(peak[column]! > least[column]!)) continue;
    const top = plot.valToPos(peak[column]!, 'y', true);
    plot.ctx.fillRect(
      plot.bbox.left + column * width,
      top,
      width,
      plot.valToPos(least[column]!, 'y', true) - top,
    );
  }
}

/** The next round number, which in bytes is a round number of MiB or GiB. */
function roundUp(value: number, unit: string): number {
  const base = unit.startsWith('By') ? 1024 ** Math.floor(Math.log(value) / Math.log(1024)) : 1;
  const decade = base * 10 ** Math.floor(Math.log10(value / base));
  return (
    decade *
    ([1, 1.2, 1.6, 2, 3, 4, 5, 6, 8].find((step) => step * decade >= value * 0.999_999) ?? 10)
  );
}

export function addChart(
  parent: HTMLElement,
  { title, unit, lines }: Chart,
  rows: readonly Row[],
  view: View,
): void {
  const figure = element(parent, 'figure');
  const caption = element(figure, 'figcaption');
  element(caption, 'h2', title);
  const format =
    FORMATS[unit] ??
    ((value: number) => `${Number(value.toPrecision(3))} ${unit.replace(/[{}]/g, '')}`);
  let shown: Envelope[] = [];
  const isOn = (plot: UPlot, index: number) => plot.series[index + 1]?.show;
  const highest = (plot: UPlot) =>
    Math.max(
      0,
      ...shown.map(({ peak }, i) =>
        isOn(plot, i) ? peak.reduce((most, value) => Math.max(most, value || 0), 0) : 0,
      ),
    );

  const series = lines.map(
    ({ label }, i): UPlot.Series => ({
      label,
      stroke: colour(i),
      width: 1.25,
      points: { show: false },
      value: (_plot, value, _series, column) => {
        if (column === null || value === null) return '';
        const peak = format(shown[i]!.peak[column]!);
        return peak === format(value) ? peak : `${format(value)} ↑${peak}`;
      },
    }),
  );
  const draw = (plot: UPlot) => {
    plot.ctx.save();
    drawOverlay(rows, plot, view);
    plot.ctx.globalAlpha = Math.max(0.06, 0.25 / Math.sqrt(lines.length));
    for (const [i, envelope] of shown.entries()) {
      plot.ctx.fillStyle = colour(i);
      if (isOn(plot, i)) drawBand(plot, envelope);
    }
    plot.ctx.restore();
    if (shown.length > 0) figure.dataset.peak = String(highest(plot));
  };
  const plot = view.plot(
    element(figure, 'div'),
    {
      height: HEIGHT,
      series: [{}, ...series],
      scales: {
        y: {
          range: (self) => [
            0,
            unit === '1' ? Math.max(1, highest(self)) : roundUp(highest(self) || 1, unit),
          ],
        },
      },
      legend: {
        markers: { width: 0, fill: (_plot, index) => colour(index - 1) },
        mount: (_plot, legend) => caption.append(legend),
      },
    },
    {
      splits: (_plot, _axis, _least, most) => [0, most / 2, most],
      values: (_plot, splits) => splits.map(format),
    },
    draw,
    false,
  );
  // Only what can be seen is drawn.
  let [visible, stale] = [false, true];
  const update = () => {
    if (!visible || !stale) return;
    stale = false;
    const columns = Math.max(2, figure.clientWidth - AXIS_WIDTH - 24);
    shown = lines.map((line) => resample(line, view, columns));
    const times = Array.from(
      { length: columns },
      (_, column) => view.from + ((view.to - view.from) * (column + 0.5)) / columns,
    );
    plot.setData([
      times,
      ...shown.map(({ mean }) => Array.from(mean, (value) => (Number.isNaN(value) ? null : value))),
    ]);
  };
  view.onChange(() => {
    stale = true;
    update();
  });
  new IntersectionObserver(
    (changes) => {
      visible = changes.at(-1)!.isIntersecting;
      update();
    },
    { rootMargin: '100px' },
  ).observe(figure);
  addEventListener('beforeprint', () => {
    visible = true;
    update();
  });
}
