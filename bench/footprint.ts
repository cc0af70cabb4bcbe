import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { createServer as createHttp2Server } from 'node:http2';
import type { AddressInfo, Server as NetServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { cliPath, median, peakResidentMib, type Result, Server, startMs } from './measure.js';

const SCRAPES = 600;
const STARTS = 31;

/** Takes OTLP, and answers that all is well. */
function createSink(protocol: string, onExport: () => void): NetServer {
  if (protocol !== 'grpc') {
    return createHttpServer((request, response) =>
      request.resume().on('end', () => response.end(onExport)),
    );
  }
  return createHttp2Server((request, response) =>
    request.resume().on('end', () => {
      response.setHeader('content-type', 'application/grpc');
      response.addTrailers({ 'grpc-status': '0' });
      response.end(Buffer.alloc(5), onExport);
    }),
  );
}

async function resident(protocol?: string): Promise<Result> {
  let exports = 0;
  const sink = createSink(protocol ?? '', () => exports++)
    .listen(0, '127.0.0.1')
    .unref();
  await once(sink, 'listening');
  const endpoint = `http://127.0.0.1:${(sink.address() as AddressInfo).port}`;
  const otlp = protocol
    ? ['--otlp-endpoint', endpoint, '--otlp-protocol', protocol, '--export-interval-ms', '200']
    : [];
  using server = await Server.serve(['--demo', ...otlp]);
  for (let i = 0; i < SCRAPES; i++) await Promise.all([server.scrape('gzip'), sleep(25)]);
  if (protocol && exports === 0) throw new Error('no export arrived');
  return {
    name: `serve, 8 GPUs, Prometheus${protocol ? ` and ${protocol}` : ''}: peak MiB`,
    value: peakResidentMib(server.child),
    atMost: 100,
    detail: `after ${SCRAPES} scrapes and ${exports} exports`,
  };
}

export async function* footprint(): AsyncIterable<Result> {
  const starts = Array.from(
    { length: STARTS },
    () => [startMs([cliPath, 'probe']), startMs(['-e', '0'])] as const,
  );
  const [probe, bare] = [median(starts.map(([ms]) => ms)), median(starts.map(([, ms]) => ms))];
  yield {
    name: 'probe: time / node -e 0',
    value: probe / bare,
    atMost: 4,
    detail: `${probe.toFixed(0)} ms and ${bare.toFixed(0)} ms`,
  };

  for (const protocol of [undefined, 'http/protobuf', 'grpc']) yield await resident(protocol);
}
