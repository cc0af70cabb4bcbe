import { once } from 'node:events';
import { lstatSync, unlinkSync } from 'node:fs';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { monotonicMs } from '../core/clock.js';
import { systemMessage } from '../core/errors.js';
import type { MarkSink } from './pairing.js';
import { LONGEST_LINE, parseMark } from './protocol.js';

const MOST_CONNECTIONS = 1024;
/** The size of `sun_path`, less its terminator. A longer path would be cut without a word. */
export const LONGEST_SOCKET_PATH = 107;

export interface MarkServer {
  /** Connections that are still open are not reported as disconnected. */
  close(): void;
}

function takeMarks(socket: Socket, connection: number, sink: MarkSink): void {
  let rest = '';
  let inOversized = false;
  const take = (line: string, now: number) => {
    if (inOversized || line.length > LONGEST_LINE) sink.skipped('oversized', 1);
    else if (line.trim() !== '') {
      const mark = parseMark(line.trim(), now);
      if (mark) sink.mark(mark, connection);
      else sink.skipped('malformed', 1);
    }
    inOversized = false;
  };
  socket.setEncoding('utf8').on('error', () => {});
  socket.on('data', (text: string) => {
    const now = monotonicMs();
    const lines = (rest + text).split('\n');
    rest = lines.pop()!;
    for (const line of lines) take(line, now);
    inOversized ||= rest.length > LONGEST_LINE;
    if (inOversized) rest = '';
  });
  socket.on('close', () => {
    take(rest, monotonicMs());
    sink.disconnected(connection, monotonicMs());
  });
}

/** True for the file that a killed server leaves behind. */
async function isAbandonedSocket(path: string): Promise<boolean> {
  if (!lstatSync(path, { throwIfNoEntry: false })?.isSocket()) return false;
  const socket = connect({ path });
  const refusal = await once(socket, 'connect').catch((error) => error.code);
  socket.destroy();
  return refusal === 'ECONNREFUSED';
}

async function listen(server: Server, path: string): Promise<void> {
  if (Buffer.byteLength(path) > LONGEST_SOCKET_PATH)
    throw new Error(`the path is longer than ${LONGEST_SOCKET_PATH} bytes`);
  if (await isAbandonedSocket(path)) unlinkSync(path);
  // The folder's permissions decide who may connect. Node takes a bare number for a port.
  server.listen({
    path: path.includes('/') ? path : `./${path}`,
    writableAll: true,
    backlog: MOST_CONNECTIONS,
  });
  await once(server, 'listening');
}

export async function listenForMarks(path: string, sink: MarkSink): Promise<MarkServer> {
  const sockets = new Set<Socket>();
  let connections = 0;
  const server = createServer((socket) => {
    sockets.add(socket.on('close', () => sockets.delete(socket)));
    takeMarks(socket, ++connections, sink);
  });
  server.maxConnections = MOST_CONNECTIONS;
  server.on('drop', () => sink.skipped('limit', 1));
  await listen(server, path).catch((cause) => {
    throw new Error(`cannot listen for marks on ${path}: ${systemMessage(cause)}`, { cause });
  });
  // Running out of descriptors costs that connection only.
  server.on('error', () => {});
  return {
    close() {
      server.close();
      for (const socket of sockets) socket.removeAllListeners('close').destroy();
    },
  };
}
