// GPU metrics beside a server's own, through prom-client. Try: node prom-client.mjs --demo

import { createServer } from 'node:http';
import { open } from 'gpu-native';
import { registerMetrics } from 'gpu-native/prometheus';
import { collectDefaultMetrics, register } from 'prom-client';

collectDefaultMetrics();
registerMetrics(await open({ replay: { demo: process.argv.includes('--demo') } }), register);

const server = createServer(async (_request, response) => {
  response.setHeader('Content-Type', register.contentType);
  response.end(await register.metrics());
});
server.listen(Number(process.env.PORT ?? 9464), '127.0.0.1', () => {
  const { port } = /** @type {import('node:net').AddressInfo} */ (server.address());
  console.log(`http://127.0.0.1:${port}/metrics`);
});
