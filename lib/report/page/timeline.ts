// The spans: in rows of their own, and laid over the charts.

import type UPlot from 'uplot';
import { AXIS_WIDTH, colour, element, type View } from './view.js';

const ROW_HEIGHT = 16;
// In pixels. Narrower spans would only tint a chart.
const NARROWEST_OVERLAY = 5;

export interface Row {
  readonly name: string;
  readonly edges: Float64Array;
  shown: boolean;
}

/** The left and right of each span in view, in pixels of the canvas. */
function eachInView(
  { edges }: Row,
  plot: UPlot,
  view: View,
  use: (left: number, right: number) => void,
): void {
  const scale = plot.bbox.width / (view.to - view.from);
  const x = (time: number) =>
    plot.bbox.left + (Math.max(view.from, Math.min(view.to, time)) - view.from) * scale;
  for (let i = 0; i < edges.length && edges[i]! < view.to; i += 2) {
    if (edges[i + 1]! > view.from) use(x(edges[i]!), x(edges[i + 1]!));
  }
}

export function drawOverlay(rows: readonly Row[], plot: UPlot, view: View): void {
  for (const [index, row] of rows.entries()) {
    if (!row.shown) continue;
    plot.ctx.fillStyle = `${colour(index)}24`;
    eachInView(row, plot, view, (left, right) => {
      if (right - left >= NARROWEST_OVERLAY * devicePixelRatio)
        plot.ctx.fillRect(left, plot.bbox.top, right - left, plot.bbox.height);
    });
  }
}

export function addTimeline(parent: HTMLElement, rows: readonly Row[], view: View): void {
  const draw = (plot: UPlot) => {
    const unit = devicePixelRatio;
    for (const [index, row] of rows.entries()) {
      plot.ctx.fillStyle = colour(index);
      let drawnTo = 0;
      eachInView(row, plot, view, (left, right) => {
        if (right < drawnTo) return;
        // A wide one ends a pixel early, so that neighbours stay apart.
        const width = right - left > 4 * unit ? right - left - unit : Math.max(unit, right - left);
        plot.ctx.fillRect(
          left,
          plot.bbox.top + (index * ROW_HEIGHT + 3) * unit,
          width,
          (ROW_HEIGHT - 5) * unit,
        );
        drawnTo = left + width;
      });
    }
  };
  const options = {
    height: rows.length * ROW_HEIGHT + 24,
    legend: { show: false },
    scales: { y: { range: [0, 1] as UPlot.Range.MinMax } },
  };
  const plot = view.plot(parent, options, { grid: { show: false }, values: () => [] }, draw, true);
  view.onChange(() =>
    plot.setData([
      [view.from, view.to],
      [null, null],
    ]),
  );

  for (const [index, row] of rows.entries()) {
    const label = element(parent, 'label');
    Object.assign(label.style, { top: `${index * ROW_HEIGHT}px`, width: `${AXIS_WIDTH - 6}px` });
    const box = Object.assign(element(label, 'input'), { type: 'checkbox', checked: row.shown });
    box.style.accentColor = colour(index);
    box.onchange = () => {
      row.shown = box.checked;
      view.show();
    };
    label.append(row.name);
    label.title = row.name;
  }
}
