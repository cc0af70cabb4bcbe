import { invalidOption } from '../core/errors.js';
import type { ReplayFault } from './options.js';
import {
  boolean,
  checkFields,
  fromText,
  integer,
  isRecord,
  number,
  parsePairs,
  text,
  type ValueType,
} from './value-types.js';

const YEAR_MS = 365 * 86_400_000;

const functionName: ValueType<string> = {
  ...text,
  expected: 'the name of an NVML function',
  check: (value) => (typeof value === 'string' && /^nvml\w+$/.test(value) ? value : undefined),
};

const FIELDS = {
  gpu: integer(0, 63),
  call: functionName,
  error: integer(1, 999),
  delayMs: number(0, YEAR_MS),
  hang: boolean,
  xid: integer(1, 999),
  afterMs: number(0, YEAR_MS),
  forMs: number(0, YEAR_MS),
} satisfies Record<keyof ReplayFault, ValueType<unknown>>;

function checkFault(value: unknown): ReplayFault {
  const fault = checkFields(value, FIELDS, 'a replay fault');
  const kinds = [fault.error, fault.delayMs, fault.hang || undefined, fault.xid];
  if (kinds.filter((kind) => kind !== undefined).length === 1) return fault;
  throw invalidOption('a replay fault needs exactly one of error, delayMs, hang and xid');
}

function parseFault(value: unknown): unknown {
  if (!isRecord(value)) return value;
  const types = new Map<string, ValueType<unknown>>(Object.entries(FIELDS));
  return Object.fromEntries(
    Object.entries(value).map(([name, part]) => [name, fromText(part, types.get(name))]),
  );
}

/** As a flag, one fault: `gpu=2,error=15,afterMs=5000`, or `gpu=2,hang`. */
export const faults: ValueType<readonly ReplayFault[]> = {
  expected: 'a list of faults such as gpu=2,error=15',
  schema: {
    type: 'array',
    items: {
      type: 'object',
      additionalProperties: false,
      properties: Object.fromEntries(
        Object.entries(FIELDS).map(([name, { schema }]) => [name, schema]),
      ),
    },
  },
  parse: (value) => {
    const fault = parsePairs(value.replace(/\bhang(?=\s*(,|$))/, 'hang=true'));
    return isRecord(fault) ? [parseFault(fault)] : value;
  },
  parseParts: (value) => (Array.isArray(value) ? value.map(parseFault) : value),
  check: (value) => (Array.isArray(value) ? Array.from(value, checkFault) : undefined),
  join: (earlier, later) => [...earlier, ...later],
};
