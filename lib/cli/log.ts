import { printable } from '../core/printable.js';
import { paint, type Style } from './terminal.js';

export type Level = 'INFO' | 'WARN' | 'ERROR';

const STYLES: Readonly<Record<Level, Style>> = { INFO: 'green', WARN: 'yellow', ERROR: 'red' };

function readable(value: unknown): string {
  return printable(typeof value === 'string' && !/\s/.test(value) ? value : JSON.stringify(value));
}

/** The log of `serve`: JSON lines on stdout, or text on a terminal. */
export function log(
  level: Level,
  msg: string,
  fields: Readonly<Record<string, unknown>> = {},
): void {
  const time = new Date().toISOString();
  if (!process.stdout.isTTY) {
    process.stdout.write(`${JSON.stringify({ time, level, msg, ...fields })}\n`);
    return;
  }
  const pairs = Object.entries(fields)
    .filter(([, value]) => value !== undefined)
    .map(([name, value]) => `${paint('dim', `${name}=`)}${readable(value)}`);
  const head = [
    paint('dim', time.slice(11, 19)),
    paint(STYLES[level], level.padEnd(5)),
    paint('bold', printable(msg)),
  ];
  process.stdout.write(`${[...head, ...pairs].join(' ')}\n`);
}
