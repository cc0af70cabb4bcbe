import { invalidOption, quote, suggestion } from '../core/errors.js';

export interface ValueType<T> {
  /** Completes "must be ...". */
  readonly expected: string;
  readonly schema: object;
  /** From the text of a flag or variable to what `check` takes. */
  parse(text: string): unknown;
  /** Undefined if the value is not of this type. May throw a more exact error. */
  check(value: unknown): T | undefined;
  /** Like `parse`, for a list or an object whose scalars are still text. */
  parseParts?(value: object): unknown;
  /** Joins the values of a flag that is given more than once. */
  join?(earlier: T, later: T): T;
  /** In a file, it is relative to the file's folder. */
  readonly isPath?: boolean;
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return Object.prototype.toString.call(value) === '[object Object]';
}

/** A value from a file, where every scalar is text, as `check` takes it. */
export function fromText(value: unknown, type: ValueType<unknown> | undefined): unknown {
  if (typeof value === 'string') return type ? type.parse(value.trim()) : value;
  return typeof value === 'object' && value !== null && type?.parseParts
    ? type.parseParts(value)
    : value;
}

const isText = (value: unknown): value is string =>
  typeof value === 'string' && !value.includes('\0');

export const text: ValueType<string> = {
  expected: 'text',
  schema: { type: 'string', minLength: 1 },
  parse: (value) => value,
  check: (value) => (isText(value) && value !== '' ? value : undefined),
};

export const path: ValueType<string> = {
  ...text,
  expected: 'a path',
  check: (value) => text.check(value)?.replace(/(?<=[^/])\/+$/, ''),
  isPath: true,
};

const TRUE_WORDS = ['true', 't', '1', 'yes', 'on'];
const FALSE_WORDS = ['false', 'f', '0', 'no', 'off'];

export const boolean: ValueType<boolean> = {
  expected: 'true or false',
  schema: { type: 'boolean' },
  parse: (value) => {
    const word = value.toLowerCase();
    return TRUE_WORDS.includes(word) || (FALSE_WORDS.includes(word) ? false : value);
  },
  check: (value) => (typeof value === 'boolean' ? value : undefined),
};

export function number(minimum: number, maximum: number): ValueType<number> {
  return {
    expected: `a number from ${minimum} to ${maximum}`,
    schema: { type: 'number', minimum, maximum },
    parse: (value) => (/^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i.test(value) ? Number(value) : value),
    check: (value) =>
      typeof value === 'number' && value >= minimum && value <= maximum ? value : undefined,
  };
}

export function integer(minimum: number, maximum: number): ValueType<number> {
  const real = number(minimum, maximum);
  return {
    ...real,
    expected: `a whole number from ${minimum} to ${maximum}`,
    schema: { ...real.schema, type: 'integer' },
    check: (value) => (Number.isInteger(value) ? real.check(value) : undefined),
  };
}

export function oneOf<const T extends string>(words: readonly T[]): ValueType<T> {
  return {
    expected:
      words.length > 1 ? `${words.slice(0, -1).join(', ')} or ${words.at(-1)}` : `${words[0]}`,
    schema: { enum: words },
    parse: (value) => value.toLowerCase(),
    check: (value) => words.find((word) => word === value),
  };
}

function splitAtCommas(value: string): string[] {
  return value
    .split(',')
    .map((item) => item.trim())
    .filter(Boolean);
}

export function list<T = string>(
  item: ValueType<T> = text as ValueType<T>,
): ValueType<readonly T[]> {
  return {
    expected: item === text ? 'a list of names' : `a list of ${item.expected}`,
    schema: { type: 'array', items: item.schema },
    parse: (value) => splitAtCommas(value).map(item.parse),
    parseParts: (value) =>
      Array.isArray(value) ? value.map((part) => fromText(part, item)) : value,
    check: (value) => {
      const items = Array.isArray(value) ? Array.from(value, item.check) : [undefined];
      return items.every((checked) => checked !== undefined) ? items : undefined;
    },
  };
}

/** `a=1,b=2` as an object, or else the text as it is, which no check of pairs accepts. */
export function parsePairs(value: string, decode = (part: string) => part): unknown {
  const pairs = splitAtCommas(value).map((pair) => /^([^=]+?)\s*=\s*(.*)$/s.exec(pair));
  try {
    return Object.fromEntries(pairs.map((pair) => [pair![1], decode(pair![2]!)]));
  } catch {
    return value;
  }
}

export const pairs: ValueType<Readonly<Record<string, string>>> = {
  expected: 'pairs of the form name=value',
  schema: { type: 'object', additionalProperties: { type: ['string', 'number', 'boolean'] } },
  parse: (value) => parsePairs(value, decodeURIComponent),
  check: (value) => {
    const isScalar = (item: unknown) =>
      isText(item) || typeof item === 'number' || typeof item === 'boolean';
    if (!isRecord(value) || '' in value || !Object.values(value).every(isScalar)) return undefined;
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, String(item)]));
  },
  join: (earlier, later) => ({ ...earlier, ...later }),
};

/** `name` is how the message refers to the value; `shown` is what the user wrote, if that differs. */
export function checkValue<T>(
  value: unknown,
  type: ValueType<T>,
  name: string,
  shown: unknown = value,
): T {
  const checked = type.check(value);
  if (checked === undefined)
    throw invalidOption(`${name} must be ${type.expected}, not ${quote(shown)}`);
  return checked;
}

type Checked<Types> = {
  [Name in keyof Types]?: Types[Name] extends ValueType<infer T> ? T : never;
};

/** Checks an object of options, refusing unknown ones by name. Undefined counts as not given. */
export function checkFields<Types extends Record<string, ValueType<unknown>>>(
  options: unknown,
  types: Types,
  owner: string,
): Checked<Types> {
  if (!isRecord(options))
    throw invalidOption(`${owner} takes an object of options, not ${quote(options)}`);
  const checked: Record<string, unknown> = {};
  for (const [name, value] of Object.entries(options)) {
    if (!Object.hasOwn(types, name)) {
      throw invalidOption(
        `${owner} has no option ${quote(name)}${suggestion(name, Object.keys(types))}`,
      );
    }
    if (value !== undefined) checked[name] = checkValue(value, types[name]!, name);
  }
  return checked as Checked<Types>;
}
