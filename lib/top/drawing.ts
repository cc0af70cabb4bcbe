// Lines of styled text that know their width.

import { paint, type Style } from '../cli/terminal.js';
import { printable } from '../core/printable.js';

export interface Piece {
  readonly text: string;
  readonly style?: Style | undefined;
}

export type Line = readonly Piece[];
type Maybe = number | undefined;

const EIGHTHS = ' ▁▂▃▄▅▆▇█';

export const piece = (text: string, style?: Style): Piece => ({ text: printable(text), style });

export function widthOf(line: Line): number {
  return line.reduce((width, { text }) => width + [...text].length, 0);
}

/** Cut or filled to exactly `width`. */
export function fit(line: Line, width: number): Line {
  let left = Math.max(0, width);
  const pieces = line.map(({ text, style }) => {
    const kept = [...text].slice(0, left);
    left -= kept.length;
    return { text: kept.join(''), style };
  });
  return [...pieces, piece(' '.repeat(left))];
}

export function toText(line: Line): string {
  return line
    .map(({ text, style }) => (style && text ? paint(style, text) : text))
    .join('')
    .trimEnd();
}

export function bar(share: Maybe, width: number, style: Style): Line {
  const filled = Math.round(Math.max(0, Math.min(1, share || 0)) * width);
  return [piece('■'.repeat(filled), style), piece('·'.repeat(width - filled), 'dim')];
}

/** The newest of `shares` at the right. 0 is a thin line, and unknown is blank. */
export function graph(
  shares: readonly Maybe[],
  width: number,
  height: number,
  style: Style,
): Line[] {
  const levels = Array.from({ length: width }, (_, column) => {
    const share = shares[shares.length - width + column];
    return share === undefined ? 0 : Math.max(1, Math.round(share * height * 8));
  });
  return Array.from({ length: height }, (_, row) => {
    const below = (height - 1 - row) * 8;
    return [
      piece(
        levels.map((level) => EIGHTHS[Math.max(0, Math.min(8, level - below))]).join(''),
        style,
      ),
    ];
  });
}

/** Lower than its line, so that those of neighbouring lines stay apart. */
export function sparkline(shares: readonly Maybe[], width: number, style: Style): Line {
  return graph(
    shares.slice(-width).map((share) => share && share * 0.75),
    width,
    1,
    style,
  )[0]!;
}
