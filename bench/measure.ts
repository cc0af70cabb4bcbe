import { type ChildProcess, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { Agent, get } from 'node:http';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';

export const root = resolve(import.meta.dirname, '..');
export const cliPath = join(root, 'dist/cli.js');

export interface Result {
  readonly name: string;
  readonly value: number;
  readonly atMost?: number;
  readonly atLeast?: number;
  /** The measurements behind the value. */
  readonly detail: string;
}

export function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[values.length >> 1]!;
}

export function startMs(args: string[]): number {
  const before = performance.now();
  // NODE_EXTRA_CA_CERTS alone can triple the time of a bare start.
  execFileSync(process.execPath, args, { env: {} });
  return performance.now() - before;
}

export function scratchFolder(): { path: string } & Disposable {
  const path = mkdtempSync(join(tmpdir(), 'gpu-native-bench-'));
  return { path, [Symbol.dispose]: () => rmSync(path, { recursive: true }) };
}

/** Of the threads that are alive. None of those measured ends within a measurement. */
export function cpuMsOf({ pid }: ChildProcess): number {
  const tasks = `/proc/${pid}/task`;
  const nanoseconds = readdirSync(tasks).map((task) =>
    Number.parseInt(readFileSync(`${tasks}/${task}/schedstat`, 'utf8'), 10),
  );
  return nanoseconds.reduce((sum, time) => sum + time) / 1e6;
}

export function peakResidentMib({ pid }: ChildProcess): number {
  return Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1]) / 1024;
}

const agent = new Agent({ keepAlive: true });

/** A server that this benchmark started. */
export class Server implements Disposable {
  private constructor(
    readonly child: ChildProcess,
    readonly url: string,
  ) {}

  /** `announcement` finds the address in the server's log. */
  static async start(
    command: string,
    args: string[],
    announcement: RegExp,
    env = {},
  ): Promise<Server> {
    const child = spawn(command, args, { env: { PATH: process.env.PATH, ...env } });
    const address = await new Promise<string>((resolve, reject) => {
      child
        .on('error', reject)
        .on('exit', (status) => reject(new Error(`${command} ended with ${status}`)));
      for (const stream of [child.stdout, child.stderr]) {
        createInterface(stream).on('line', (line) => {
          const found = announcement.exec(line)?.[1];
          if (found) resolve(found);
        });
      }
    });
    return new Server(child, `http://${address}/metrics`);
  }

  static serve(args: string[], env = {}): Promise<Server> {
    const announcement = /"prometheus","target":"http:\/\/([^/]+)/;
    return Server.start(
      process.execPath,
      [cliPath, 'serve', '--prometheus', '127.0.0.1:0', ...args],
      announcement,
      env,
    );
  }

  async scrape(encoding: 'gzip' | 'identity'): Promise<Buffer> {
    const [response] = await once(
      get(this.url, { agent, headers: { 'Accept-Encoding': encoding } }),
      'response',
    );
    if (response.statusCode !== 200) throw new Error(`${this.url} answered ${response.statusCode}`);
    return buffer(response);
  }

  cpuMs(): number {
    return cpuMsOf(this.child);
  }

  [Symbol.dispose](): void {
    this.child.kill('SIGKILL');
  }
}
