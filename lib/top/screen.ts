import { writeSync } from 'node:fs';

// The alternate screen, no cursor, and no wrapping, so that a wide character cannot push lines down.
const ENTER = '\x1b[?1049h\x1b[?25l\x1b[?7l';
const LEAVE = '\x1b[?7h\x1b[?25h\x1b[?1049l';
const ENDING_SIGNALS = ['SIGINT', 'SIGTERM', 'SIGHUP', 'SIGQUIT', 'SIGUSR2', 'SIGALRM'] as const;
// Raw mode gives these as keys.
const CONTROL_KEYS: Readonly<Record<string, NodeJS.Signals>> = {
  '\x03': 'SIGINT',
  '\x1c': 'SIGQUIT',
  '\x1a': 'SIGTSTP',
};

/** The whole terminal, which is given back however the process ends or stops. */
export class Screen implements Disposable {
  #taken = false;

  constructor(onKey: (key: string) => void, redraw: () => void) {
    const { stdin, stdout } = process;
    process.on('exit', () => this.#leave()).on('uncaughtExceptionMonitor', () => this.#leave());
    for (const signal of ENDING_SIGNALS) process.once(signal, () => this.#yieldTo(signal));
    const suspend = () => {
      this.#yieldTo('SIGTSTP');
      // Execution goes on here once the process is continued.
      process.once('SIGTSTP', suspend);
      this.#enter();
      redraw();
    };
    process.once('SIGTSTP', suspend);
    stdout.on('resize', redraw);
    if (stdin.isTTY) {
      stdin.setEncoding('utf8').on('error', () => {});
      // To the group, as the terminal would send them: `npx` is in it too.
      stdin.on('data', (keys: string) =>
        CONTROL_KEYS[keys] ? process.kill(0, CONTROL_KEYS[keys]) : onKey(keys),
      );
    }
    this.#enter();
  }

  draw(lines: readonly string[]): void {
    if (this.#taken)
      process.stdout.write(`\x1b[H${lines.map((line) => `\x1b[2K${line}`).join('\r\n')}`);
  }

  [Symbol.dispose](): void {
    this.#leave();
  }

  #yieldTo(signal: NodeJS.Signals): void {
    this.#leave();
    process.kill(process.pid, signal);
  }

  #enter(): void {
    this.#taken = true;
    if (process.stdin.isTTY) process.stdin.setRawMode(true);
    process.stdout.write(ENTER);
  }

  #leave(): void {
    if (!this.#taken) return;
    this.#taken = false;
    try {
      writeSync(process.stdout.fd, LEAVE);
      if (process.stdin.isTTY) process.stdin.setRawMode(false);
    } catch {
      // The terminal is gone.
    }
  }
}
