import { connect, type Socket } from 'node:net';
import { monotonicMs } from '../core/clock.js';

const MOST_WAITING_BYTES = 2 ** 20;
const RETRY_MS = 1000;
// A write that is waiting keeps the process alive, so one that makes no progress is given up.
const PATIENCE_MS = 1000;

/** Sends lines to a marks socket. It never throws, and holds a bounded amount. */
export class MarkClient {
  #socket: Socket | undefined;
  #retryAt = 0;
  #dropped = 0;

  constructor(private readonly path: () => string | undefined) {}

  send(fields: object): void {
    const socket = this.#socket ?? this.#connect();
    if (!socket) return;
    if (socket.writableLength > MOST_WAITING_BYTES) {
      this.#dropped++;
      return;
    }
    socket.write(`${JSON.stringify({ ...fields, dropped: this.#dropped || undefined })}\n`);
    this.#dropped = 0;
  }

  /** True once all is with the kernel; false if it was given up. */
  flush(): Promise<boolean> {
    const socket = this.#socket;
    if (!socket) return Promise.resolve(false);
    return new Promise((resolve) => socket.write('', (error) => resolve(!error)));
  }

  #connect(): Socket | undefined {
    const path = this.path();
    if (!path || monotonicMs() < this.#retryAt) return undefined;
    const socket = connect({ path }).unref().resume();
    const forget = () => {
      if (this.#socket !== socket) return;
      this.#socket = undefined;
      this.#retryAt = monotonicMs() + RETRY_MS;
    };
    socket.on('error', forget).on('close', forget);
    // The second look lets the socket catch up after the event loop was blocked.
    socket.setTimeout(PATIENCE_MS).on('timeout', () => {
      const waiting = socket.writableLength;
      if (waiting > 0)
        setTimeout(() => socket.writableLength === waiting && socket.destroy(), 100).unref();
    });
    this.#socket = socket;
    return socket;
  }
}
