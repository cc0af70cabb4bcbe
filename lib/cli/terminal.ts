import { printable } from '../core/printable.js';

const CODES = { bold: 1, dim: 2, red: 31, green: 32, yellow: 33, blue: 34, magenta: 35, cyan: 36 };
export type Style = keyof typeof CODES;

export function paint(style: Style, text: string): string {
  const coloured = process.stdout.isTTY && !process.env.NO_COLOR && process.env.TERM !== 'dumb';
  return coloured ? `\x1b[${CODES[style]}m${text}\x1b[0m` : text;
}

export type Cell = string | { readonly text: string; readonly style: Style };

/** Lines whose columns are aligned. Cells are made printable. */
export function alignColumns(rows: readonly (readonly Cell[])[], indent = ''): string[] {
  const texts = rows.map((row) =>
    row.map((cell) => printable(typeof cell === 'string' ? cell : cell.text)),
  );
  const widths: number[] = [];
  for (const row of texts) {
    for (const [column, text] of row.entries())
      widths[column] = Math.max(widths[column] ?? 0, text.length);
  }
  return rows.map((row, line) => {
    const cells = row.map((cell, column) => {
      const text = texts[line]![column]!;
      return (
        (typeof cell === 'string' ? text : paint(cell.style, text)) +
        ' '.repeat(widths[column]! - text.length)
      );
    });
    return (indent + cells.join('  ')).trimEnd();
  });
}

/** Fills lines with words, up to the terminal's width. */
export function wrap(text: string, indent: string): string[] {
  const width = Math.min(process.stdout.columns || 100, 100) - indent.length;
  const lines: string[] = [];
  for (const word of printable(text).split(' ')) {
    const last = lines.at(-1);
    if (last !== undefined && last.length + word.length < width)
      lines[lines.length - 1] = `${last} ${word}`;
    else lines.push(word);
  }
  return lines.map((line) => indent + line);
}

export function printLines(lines: readonly string[]): void {
  process.stdout.write(`${lines.join('\n')}\n`);
}

export function printJson(value: unknown): void {
  printLines([JSON.stringify(value, null, 2)]);
}

export function printDiagnostic(message: string): void {
  process.stderr.write(`gpu-native: ${printable(message)}\n`);
}
