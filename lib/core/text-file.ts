import { createReadStream } from 'node:fs';
import { TextDecoder } from 'node:util';
import { type ErrorCode, GpuNativeError, systemMessage } from './errors.js';

function decode(bytes: Buffer): string {
  if (bytes[0] === 0xff && bytes[1] === 0xfe) return new TextDecoder('utf-16le').decode(bytes);
  if (bytes[0] === 0xfe && bytes[1] === 0xff) {
    return new TextDecoder('utf-16le').decode(bytes.subarray(0, bytes.length & ~1).swap16());
  }
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(bytes);
  } catch {
    return bytes.toString('latin1');
  }
}

/** Reads a file that a person saved: with any line ends, a byte order mark, or in UTF-16. */
export async function readTextFile(
  path: string,
  mostMib: number,
  code: ErrorCode,
): Promise<string> {
  const mostBytes = mostMib * 2 ** 20;
  const chunks: Buffer[] = [];
  try {
    for await (const chunk of createReadStream(path, { end: mostBytes, highWaterMark: 2 ** 18 }))
      chunks.push(chunk);
  } catch (cause) {
    throw new GpuNativeError(code, `cannot read ${path}: ${systemMessage(cause)}`, { cause });
  }
  const bytes = Buffer.concat(chunks);
  if (bytes.length > mostBytes)
    throw new GpuNativeError(code, `${path} is larger than the limit of ${mostMib} MiB`);
  const text = decode(bytes);
  if (text.includes('\0')) throw new GpuNativeError(code, `${path} is not a text file`);
  return text
    .replace(/^\uFEFF+/, '')
    .replace(/\r+\n?/g, (end) => (end.endsWith('\n') ? '\n' : '\n'.repeat(end.length)));
}
