// Arrow IPC streams that grow a batch at a time, and are read a piece at a time.

import { open } from 'node:fs/promises';
import {
  type Column,
  columnFromArray,
  field,
  float64,
  Table,
  tableFromIPC,
  tableToIPC,
} from '@uwdata/flechette';
import type { Series } from '../core/types.js';
import type { StreamInfo } from './format.js';

const CONTINUATION = -1;
const PREFIX_BYTES = 8;
const END_BYTES = 8;
const PIECE_BYTES = 2 ** 20;
const MOST_HEADERS = 1024;
const LARGEST_MESSAGE = 2 ** 29;

function columnName({ name, attributes }: Series): string {
  const pairs = Object.entries(attributes).map(([key, value]) => `${key}=${value}`);
  return pairs.length > 0 ? `${name}{${pairs.join(',')}}` : name;
}

function toColumn(values: Float64Array): Column<unknown> {
  if (!values.includes(Number.NaN)) return columnFromArray(values);
  return columnFromArray(
    Array.from(values, (value) => (Number.isNaN(value) ? null : value)),
    float64(),
  );
}

function encode(schema: Table['schema'], columns: Column<unknown>[]): Buffer {
  const bytes = tableToIPC(new Table(schema, columns), { format: 'stream' })!;
  // Without the optional end marker, so that the stream can go on.
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length - END_BYTES);
}

export function encodeSchema({ reader, hz, attributes, series }: StreamInfo): Buffer {
  const metadata = (entries: Record<string, string>) => new Map(Object.entries(entries));
  const fields = series.map((one) =>
    field(
      columnName(one),
      float64(),
      true,
      metadata({
        metric: one.name,
        kind: one.kind,
        unit: one.unit,
        attributes: JSON.stringify(one.attributes),
      }),
    ),
  );
  return encode(
    {
      fields: [field('time', float64(), false, metadata({ unit: 'ms' })), ...fields],
      metadata: metadata({ reader, hz: String(hz), attributes: JSON.stringify(attributes) }),
    },
    [],
  );
}

function encodeAnyBatch(columns: readonly Float64Array[]): Buffer {
  const bytes = encode({ fields: [] }, columns.map(toColumn));
  return bytes.subarray(messageLength(bytes));
}

const plainHeaders = new Map<string, Buffer>();

/**
 * A batch without nulls is this header and then its columns, end to end. Batches are small and
 * many, and working out each one's header would be most of the cost of writing and of reading.
 */
function plainHeader(columns: number, rows: number): Buffer {
  const key = `${columns} ${rows}`;
  let header = plainHeaders.get(key);
  if (!header) {
    const batch = encodeAnyBatch(new Array(columns).fill(new Float64Array(rows)));
    header = Buffer.from(batch.subarray(0, batch.length - columns * rows * 8));
    if (plainHeaders.size === MOST_HEADERS) plainHeaders.clear();
    plainHeaders.set(key, header);
  }
  return header;
}

/** The first column is the times. NaN becomes null. */
export function encodeBatch(columns: readonly Float64Array[]): Buffer {
  if (columns.some((values) => values.includes(Number.NaN))) return encodeAnyBatch(columns);
  const bodies = columns.map(
    ({ buffer, byteOffset, byteLength }) => new Uint8Array(buffer, byteOffset, byteLength),
  );
  return Buffer.concat([plainHeader(columns.length, columns[0]!.length), ...bodies]);
}

/** Of the first message. Infinite if not even its header is all there. */
function messageLength(bytes: Buffer): number {
  if (bytes.length < PREFIX_BYTES) return Infinity;
  const headerBytes = bytes.readInt32LE(4);
  if (bytes.readInt32LE(0) !== CONTINUATION || headerBytes < 0 || headerBytes > LARGEST_MESSAGE)
    throw new Error('it is not an Arrow stream there');
  if (headerBytes === 0) return PREFIX_BYTES;
  const header = bytes.subarray(PREFIX_BYTES, PREFIX_BYTES + headerBytes);
  if (header.length < headerBytes) return Infinity;
  // The FlatBuffers table `Message`, whose fourth field is `bodyLength`.
  const table = header.readInt32LE(0);
  const offsets = table - header.readInt32LE(table);
  const offset = header.readUInt16LE(offsets) > 10 ? header.readUInt16LE(offsets + 10) : 0;
  const bodyBytes = offset === 0 ? 0 : Number(header.readBigInt64LE(table + offset));
  if (bodyBytes < 0 || bodyBytes > LARGEST_MESSAGE)
    throw new Error('a batch has an impossible size');
  return PREFIX_BYTES + headerBytes + bodyBytes;
}

function decodeSchema(bytes: Buffer): StreamInfo {
  const { fields, metadata } = tableFromIPC(bytes).schema;
  const text = (from: Map<string, string> | null | undefined, key: string) => {
    const value = from?.get(key);
    if (value === undefined) throw new Error(`its schema has no ${key}`);
    return value;
  };
  return {
    reader: text(metadata, 'reader'),
    hz: Number(text(metadata, 'hz')),
    attributes: { ...JSON.parse(text(metadata, 'attributes')) },
    series: fields.slice(1).map((one) => ({
      name: text(one.metadata, 'metric'),
      kind: text(one.metadata, 'kind') as Series['kind'],
      unit: text(one.metadata, 'unit'),
      attributes: { ...JSON.parse(text(one.metadata, 'attributes')) },
    })),
  };
}

function toNumbers(column: Column<unknown>): Float64Array {
  const values = column.toArray() as ArrayLike<number | null>;
  return values instanceof Float64Array
    ? values
    : Float64Array.from(values, (value) => value ?? Number.NaN);
}

function decodeBatch(schema: Buffer, batch: Buffer, columns: number): Float64Array[] {
  const headerBytes = PREFIX_BYTES + batch.readInt32LE(4);
  const rows = (batch.length - headerBytes) / 8 / columns;
  if (
    Number.isInteger(rows) &&
    rows > 0 &&
    plainHeader(columns, rows).compare(batch, 0, headerBytes) === 0
  ) {
    const start = batch.byteOffset + headerBytes;
    return Array.from(
      { length: columns },
      (_, column) => new Float64Array(batch.buffer, start + column * rows * 8, rows),
    );
  }
  return tableFromIPC([schema, batch]).children.map(toNumbers);
}

export interface StreamReader {
  /** Returns what takes the rows: their times, and then a column for each series. */
  begin(info: StreamInfo): (columns: readonly Float64Array[]) => void;
  progress(bytes: number): void;
}

/** Throws at damage, after all that came before it has been given out. */
export async function readStream(path: string, reader: StreamReader): Promise<void> {
  await using file = await open(path);
  let takeBatch: ((batch: Buffer) => void) | undefined;
  const begin = (schema: Buffer) => {
    const info = decodeSchema(schema);
    const take = reader.begin(info);
    return (batch: Buffer) => take(decodeBatch(schema, batch, info.series.length + 1));
  };

  let rest = Buffer.alloc(0);
  for (;;) {
    // Not from the pool, since columns must be aligned.
    const piece = Buffer.allocUnsafeSlow(rest.length + Math.max(PIECE_BYTES, rest.length));
    const { bytesRead } = await file.read(piece, rest.copy(piece));
    if (bytesRead === 0) break;
    reader.progress(bytesRead);
    rest = piece.subarray(0, rest.length + bytesRead);
    for (let length = messageLength(rest); length <= rest.length; length = messageLength(rest)) {
      if (takeBatch) takeBatch(rest.subarray(0, length));
      else takeBatch = begin(rest.subarray(0, length));
      rest = rest.subarray(length);
    }
  }
  if (rest.length > 0 || !takeBatch) throw new Error('it is cut short');
}
