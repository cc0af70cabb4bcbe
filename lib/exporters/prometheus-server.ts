import { once } from 'node:events';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { promisify } from 'node:util';
import { constants, gzip } from 'node:zlib';
import type { Address } from '../config/network-types.js';
import { messageOf } from '../core/errors.js';
import type { Frame } from '../core/frame.js';
import type { Exporter, ExportSource } from './exporter.js';
import { CONTENT_TYPE, renderPrometheus } from './prometheus-text.js';

const MOST_CONNECTIONS = 128;
const HEADERS_TIMEOUT_MS = 10_000;
// Longer than Prometheus's default interval of a minute, so that it keeps its connection.
const IDLE_TIMEOUT_MS = 75_000;

const compress = promisify(gzip);

function acceptsGzip(request: IncomingMessage): boolean {
  return String(request.headers['accept-encoding'] ?? '')
    .split(',')
    .some((coding) => /^\s*gzip\s*(;|$)/i.test(coding) && !/q=0(\.0*)?\s*$/i.test(coding));
}

function send(
  response: ServerResponse,
  status: number,
  body: string | Buffer,
  headers: Record<string, string> = {},
): void {
  const length = String(Buffer.byteLength(body));
  response.writeHead(status, {
    'Content-Type': 'text/plain; charset=utf-8',
    'Content-Length': length,
    ...headers,
  });
  response.end(body);
}

/** The bodies for one read, shared by the scrapes that shared the read. */
interface Page {
  readonly frame: Frame;
  readonly text: Buffer;
  gzipped?: Promise<Buffer>;
  /** The scrapes that are still compressing or sending it. */
  users: number;
}

class Routes {
  #page: Page | undefined;

  constructor(readonly source: ExportSource) {}

  async handle(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const path = request.url?.split('?')[0];
    if (path !== '/metrics' && path !== '/healthz')
      return send(response, 404, 'gpu-native serves /metrics and /healthz\n');
    if (request.method !== 'GET' && request.method !== 'HEAD')
      return send(response, 405, 'use GET\n', { Allow: 'GET, HEAD' });
    if (path === '/healthz') return this.#health(response);
    try {
      await this.#metrics(request, response);
      this.source.report(undefined);
    } catch (error) {
      this.source.report(messageOf(error));
      send(response, 500, `${messageOf(error)}\n`);
    }
  }

  // A lost GPU is no reason to restart the collector that reports it, so only a fault fails this.
  #health(response: ServerResponse): void {
    const features = this.source.features();
    const healthy = features.every(({ state }) => state !== 'fault');
    const body = JSON.stringify({ status: healthy ? 'ok' : 'fault', features });
    send(response, healthy ? 200 : 503, `${body}\n`, { 'Content-Type': 'application/json' });
  }

  async #metrics(request: IncomingMessage, response: ServerResponse): Promise<void> {
    const page = this.#pageFor(await this.source.read());
    const headers = { 'Content-Type': CONTENT_TYPE, Vary: 'Accept-Encoding' };
    page.users++;
    if (acceptsGzip(request)) {
      page.gzipped ??= compress(page.text, { level: constants.Z_BEST_SPEED, chunkSize: 32 * 1024 });
      send(response, 200, await page.gzipped, { ...headers, 'Content-Encoding': 'gzip' });
      page.users--;
    } else {
      response.on('finish', () => page.users--);
      send(response, 200, page.text, headers);
    }
  }

  // V8 lets tens of megabytes of dead buffers pile up, so a page that nobody uses is written over.
  #pageFor(frame: Frame): Page {
    if (this.#page?.frame !== frame) {
      const spare = this.#page?.users === 0 ? this.#page.text : undefined;
      this.#page = { frame, text: renderPrometheus(frame, spare), users: 0 };
    }
    return this.#page;
  }
}

export async function startPrometheus(
  source: ExportSource,
  { host, port }: Address,
): Promise<Exporter> {
  const routes = new Routes(source);
  const server = createServer(
    { headersTimeout: HEADERS_TIMEOUT_MS, keepAliveTimeout: IDLE_TIMEOUT_MS },
    (request, response) => void routes.handle(request, response),
  );
  server.maxConnections = MOST_CONNECTIONS;
  server.timeout = IDLE_TIMEOUT_MS;
  server.listen({ host, port });
  await once(server, 'listening');
  server.on('error', (error) => source.report(messageOf(error)));

  const bound = server.address() as AddressInfo;
  return {
    target: `http://${bound.family === 'IPv6' ? `[${bound.address}]` : bound.address}:${bound.port}/metrics`,
    async close() {
      server.close();
      server.closeAllConnections();
    },
  };
}
