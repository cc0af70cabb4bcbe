import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { Server, ServerCredentials } from '@grpc/grpc-js';
import { onTestFinished } from 'vitest';

/** Answers with `receiver.status`, or never if that is 0. */
export async function receiveHttp() {
  const receiver = { url: '', status: 200, requests: [] };
  const server = createServer(async (request, response) => {
    const { status } = receiver;
    receiver.requests.push({
      path: request.url,
      headers: request.headers,
      body: await buffer(request),
      status,
    });
    if (status > 0) response.writeHead(status).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.closeAllConnections();
    server.close();
  });
  receiver.url = `http://127.0.0.1:${server.address().port}`;
  return receiver;
}

export async function receiveGrpc() {
  const requests = [];
  const server = new Server();
  const asItIs = (bytes) => bytes;
  server.register(
    '/opentelemetry.proto.collector.metrics.v1.MetricsService/Export',
    (call, answer) => {
      requests.push({ headers: call.metadata.getMap(), body: call.request });
      answer(null, Buffer.alloc(0));
    },
    asItIs,
    asItIs,
    'unary',
  );
  const port = await new Promise((resolve, reject) =>
    server.bindAsync('127.0.0.1:0', ServerCredentials.createInsecure(), (error, bound) =>
      error ? reject(error) : resolve(bound),
    ),
  );
  onTestFinished(() => server.forceShutdown());
  return { url: `http://127.0.0.1:${port}`, requests };
}

/** From OTLP's JSON form. */
export function metricIn(request, name: string) {
  const scopes = request.resourceMetrics[0].scopeMetrics;
  const scope = scopes.find(({ metrics }) => metrics.some((metric) => metric.name === name));
  return scope && { scope: scope.scope, ...scope.metrics.find((metric) => metric.name === name) };
}

export function attributesIn(holder) {
  return Object.fromEntries(holder.attributes.map(({ key, value }) => [key, value]));
}
