// Prometheus text format 0.0.4. All but the values is prepared once for each plan, as bytes.

import type { Metric } from '../catalog/metric.js';
import { PROMETHEUS_TYPES, prometheusLabel, prometheusName } from '../catalog/prometheus-names.js';
import type { Frame } from '../core/frame.js';
import type { Column } from '../core/layout.js';
import type { Plan } from '../core/plan.js';
import type { Attributes } from '../core/types.js';
import { MOST_NUMBER_BYTES, writeNumber } from './write-number.js';

export const CONTENT_TYPE = 'text/plain; version=0.0.4; charset=utf-8';

const NEWLINE = 10;

/** A line up to its value, which is the sum of `span` slots. */
interface Line {
  readonly prefix: Uint8Array;
  readonly slot: number;
  readonly span: number;
}

interface Template {
  readonly families: readonly { readonly header: Uint8Array; readonly lines: readonly Line[] }[];
  readonly mostBytes: number;
}

function escapeLabel(value: string): string {
  return value.replace(/[\\"]/g, '\\$&').replaceAll('\n', '\\n');
}

function prefixOf(name: string, attributes: Attributes): Uint8Array {
  // Names that differ only in punctuation become one label, with their values joined.
  const labels = new Map<string, string>();
  for (const key of Object.keys(attributes).sort()) {
    const label = prometheusLabel(key);
    const earlier = labels.get(label);
    labels.set(
      label,
      earlier === undefined ? `${attributes[key]}` : `${earlier};${attributes[key]}`,
    );
  }
  const pairs = [...labels].map(([label, value]) => `${label}="${escapeLabel(value)}"`);
  return Buffer.from(pairs.length > 0 ? `${name}{${pairs.join(',')}} ` : `${name} `);
}

/** Slots count from the column's first. */
function linesOf({ metric, series: { attributes } }: Column): Line[] {
  const name = prometheusName(metric);
  if (!metric.bounds) return [{ prefix: prefixOf(name, attributes), slot: 0, span: 1 }];
  const buckets = [...metric.bounds, '+Inf'];
  return [
    ...buckets.map((le, i) => ({
      prefix: prefixOf(`${name}_bucket`, { ...attributes, le }),
      slot: 0,
      span: i + 1,
    })),
    { prefix: prefixOf(`${name}_sum`, attributes), slot: buckets.length, span: 1 },
    { prefix: prefixOf(`${name}_count`, attributes), slot: 0, span: buckets.length },
  ];
}

function headerOf(metric: Metric): Uint8Array {
  const name = prometheusName(metric);
  return Buffer.from(
    `# HELP ${name} ${metric.description}\n# TYPE ${name} ${PROMETHEUS_TYPES[metric.kind]}\n`,
  );
}

function targetInfo(resource: Attributes): Uint8Array {
  const header =
    '# HELP target_info The resource that these metrics describe.\n# TYPE target_info gauge\n';
  return Buffer.concat([
    Buffer.from(header),
    prefixOf('target_info', resource),
    Buffer.from('1\n'),
  ]);
}

function remembered<Key extends object, Value>(make: (key: Key) => Value): (key: Key) => Value {
  const cache = new WeakMap<Key, Value>();
  return (key) => {
    const value = cache.get(key) ?? make(key);
    cache.set(key, value);
    return value;
  };
}

const rememberedLines = remembered(linesOf);
const rememberedTargetInfo = remembered(targetInfo);

const templateOf = remembered((plan: Plan): Template => {
  let mostBytes = 0;
  const families = plan.families.map(({ metric, entries }) => {
    const header = headerOf(metric);
    const lines = entries.flatMap(({ column, slot }) =>
      rememberedLines(column).map((line) => ({
        prefix: line.prefix,
        slot: slot + line.slot,
        span: line.span,
      })),
    );
    mostBytes += lines.reduce(
      (bytes, { prefix }) => bytes + prefix.length + MOST_NUMBER_BYTES + 1,
      header.length,
    );
    return { header, lines };
  });
  return { families, mostBytes };
});

/** Writes over `spare`, the result of an earlier call, if there is room in it. */
export function renderPrometheus(
  { plan, data: { values, resource } }: Frame,
  spare?: Buffer,
): Buffer {
  const { families, mostBytes } = templateOf(plan);
  const head = rememberedTargetInfo(resource);
  const bytes = head.length + mostBytes;
  const out =
    spare && spare.buffer.byteLength >= bytes
      ? Buffer.from(spare.buffer)
      : Buffer.allocUnsafeSlow(bytes);
  out.set(head);
  let end = head.length;
  for (const { header, lines } of families) {
    const familyStart = end;
    out.set(header, end);
    end += header.length;
    for (const { prefix, slot, span } of lines) {
      let value = values[slot]!;
      for (let i = 1; i < span; i++) value += values[slot + i]!;
      if (!Number.isFinite(value)) continue;
      out.set(prefix, end);
      end = writeNumber(out, end + prefix.length, value);
      out[end++] = NEWLINE;
    }
    if (end === familyStart + header.length) end = familyStart;
  }
  return out.subarray(0, end);
}
