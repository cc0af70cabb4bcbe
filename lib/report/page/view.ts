// The stretch of time that every chart shows, and what they have in common.

import type UPlot from 'uplot';

declare const uPlot: typeof UPlot;

export const AXIS_WIDTH = 116;
const SHORTEST_SECONDS = 0.005;
const COLOURS = [
  '#3b7ddd',
  '#e8833a',
  '#2fa36b',
  '#d64560',
  '#8a63d2',
  '#1aa6b7',
  '#b8941f',
  '#d56bb8',
  '#7a8b99',
  '#7fb53a',
  '#a5673f',
];

export const colour = (index: number): string => COLOURS[index % COLOURS.length]!;
const themed = (name: string) => () => getComputedStyle(document.body).getPropertyValue(name);

export function element<Tag extends keyof HTMLElementTagNameMap>(
  parent: Element,
  tag: Tag,
  text = '',
): HTMLElementTagNameMap[Tag] {
  const child = parent.appendChild(document.createElement(tag));
  child.textContent = text;
  return child;
}

export function clock(seconds: number, precision: number): string {
  const decimals = Math.max(0, Math.min(4, Math.ceil(-Math.log10(precision) - 1e-9)));
  const rounded = Number(seconds.toFixed(decimals));
  if (rounded < 60) return `${rounded.toFixed(decimals)} s`;
  return `${Math.floor(rounded / 60)}:${(rounded % 60).toFixed(decimals).padStart(decimals ? decimals + 3 : 2, '0')}`;
}

export class View {
  from = 0;
  to: number;
  readonly #listeners: (() => void)[] = [];

  constructor(readonly seconds: number) {
    this.to = seconds;
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  show(from = this.from, to = this.to): void {
    const length = Math.min(this.seconds, Math.max(SHORTEST_SECONDS, to - from));
    this.from = Math.max(0, Math.min(from, this.seconds - length));
    this.to = this.from + length;
    for (const listener of this.#listeners) listener();
  }

  /** A plot whose cursor and zoom are those of all the others. */
  plot(
    parent: HTMLElement,
    options: Partial<UPlot.Options> & { height: number },
    y: UPlot.Axis,
    draw: (plot: UPlot) => void,
    withTimes: boolean,
  ): UPlot {
    const rule = { stroke: themed('--rule'), width: 1 };
    const axis = {
      stroke: themed('--faint'),
      grid: rule,
      ticks: { show: false },
      font: '11px system-ui, sans-serif',
    };
    const x: UPlot.Axis = {
      ...axis,
      size: withTimes ? 22 : 0,
      space: 80,
      incrs: [
        1e-3, 2e-3, 5e-3, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600,
        1800, 3600, 21_600, 86_400, 604_800,
      ],
      values: (_plot, splits, _axis, _space, step) =>
        splits.map((time) => (withTimes ? clock(time, step) : '')),
    };
    const plot = new uPlot(
      {
        series: [{}, {}],
        ...options,
        width: parent.clientWidth,
        padding: [withTimes ? 0 : 7, 24, withTimes ? 0 : 7, 0],
        scales: { ...options.scales, x: { time: false, range: () => [this.from, this.to] } },
        axes: [x, { ...axis, size: AXIS_WIDTH, ...y }],
        cursor: {
          y: false,
          points: { show: false },
          sync: { key: 'time' },
          drag: { setScale: false },
          bind: {
            dblclick: () => () => {
              this.show(0, this.seconds);
              return null;
            },
          },
        },
        hooks: { drawAxes: [draw] },
      },
      undefined,
      parent,
    );
    this.#listen(plot);
    this.onChange(() => {
      if (plot.width !== parent.clientWidth)
        plot.setSize({ width: parent.clientWidth, height: options.height });
      plot.setSelect({ left: 0, top: 0, width: 0, height: 0 }, false);
    });
    return plot;
  }

  #listen(plot: UPlot): void {
    const timeAt = (event: MouseEvent) => {
      const { left, width } = plot.over.getBoundingClientRect();
      return (
        this.from + (this.to - this.from) * Math.max(0, Math.min(1, (event.clientX - left) / width))
      );
    };
    plot.over.addEventListener('mousedown', (down) => {
      const release = (up: MouseEvent) => {
        const times = [timeAt(down), timeAt(up)];
        // After uPlot's own handler, which leaves its selection on the charts.
        if (Math.abs(up.clientX - down.clientX) > 3)
          setTimeout(() => this.show(Math.min(...times), Math.max(...times)));
      };
      if (down.button === 0) addEventListener('mouseup', release, { once: true });
    });
    const turn = (event: WheelEvent) => {
      const sideways = event.shiftKey || Math.abs(event.deltaX) > Math.abs(event.deltaY);
      if (!event.ctrlKey && !event.metaKey && !sideways) return;
      event.preventDefault();
      const [at, factor] = [timeAt(event), Math.exp(event.deltaY / 300)];
      const shift =
        ((event.deltaX || event.deltaY) / plot.over.clientWidth) * (this.to - this.from);
      if (sideways) this.show(this.from + shift, this.to + shift);
      else this.show(at - (at - this.from) * factor, at + (this.to - at) * factor);
    };
    plot.over.addEventListener('wheel', turn, { passive: false });
  }
}
