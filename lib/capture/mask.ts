// Replaces what identifies a machine with placeholders of the same form.

const UUID = /\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b/gi;
const NIL_UUID = /^[0-]+$/;
const SERIAL_LINES = [
  /^\s*(?:[\w ]*Serial Number|GPU PDI|[\w ]*GUID)\s*:\s*(\S+)/gim,
  /^nvmlDeviceGetSerial\(\) = 0 "(.*)"$/gm,
];
const SERIAL_COLUMN = /serial|guid|\bpdi\b/i;
// Anything shorter, such as 0 or N/A, identifies nothing and would match elsewhere.
const SHORTEST_SERIAL = 6;
const HOST = 'redacted-host';

/** The cells of every CSV table whose column has a matching name. */
function cellsUnder(column: RegExp, text: string): string[] {
  let names: string[] = [];
  return text.split('\n').flatMap((line) => {
    const cells = line.split(', ');
    if (cells[0] === 'timestamp') names = cells;
    else if (cells.length === names.length) return cells.filter((_, i) => column.test(names[i]!));
    return [];
  });
}

function anyOf(words: readonly string[]): string {
  const longestFirst = words.toSorted((a, b) => b.length - a.length);
  return `(?:${longestFirst.map((word) => word.replace(/[^\w]/g, '\\$&')).join('|') || '(?!)'})`;
}

const wholeWord = (words: readonly string[]) => `(?<![\\w.-])${anyOf(words)}(?![\\w-])`;

/** With their domains. A name that could be an ordinary word, such as `gpu`, must stand alone. */
function hostPatterns(names: readonly string[]): RegExp[] {
  const domain = '(?:(?:\\.[a-zA-Z][\\w-]*){2,})?';
  const distinctive = names.filter((name) => name.length >= 5 && /[\d.-]/.test(name));
  return [
    new RegExp(`(?<![a-z\\d])${anyOf(distinctive)}(?![a-z\\d])${domain}`, 'gi'),
    new RegExp(wholeWord(names) + domain, 'g'),
  ];
}

export class Mask {
  readonly #uuids = new Map<string, string>();
  readonly #serials: RegExp;
  readonly #hosts: readonly RegExp[];

  /** `everything` is all the text that will be masked, in which the secrets are found. */
  constructor(everything: string, hostName: string) {
    const isValue = (text: string) => text !== '' && !/^\[|^N\/A$/.test(text);
    const serials = [
      ...SERIAL_LINES.flatMap((pattern) =>
        [...everything.matchAll(pattern)].map((match) => match[1]!),
      ),
      ...cellsUnder(SERIAL_COLUMN, everything),
    ];
    this.#serials = new RegExp(
      wholeWord(serials.filter((serial) => isValue(serial) && serial.length >= SHORTEST_SERIAL)),
      'g',
    );
    const hosts = [
      hostName,
      hostName.split('.')[0]!,
      ...cellsUnder(/^hostname$/, everything),
      ...[...everything.matchAll(/^\s*Hostname\s*:\s*(\S+)/gim)].map((match) => match[1]!),
    ];
    this.#hosts = hostPatterns(hosts.filter(isValue));
  }

  /** Each UUID gets a placeholder of its own, the same wherever it stands. */
  devices(text: string): string {
    return text
      .replace(UUID, (uuid) => (NIL_UUID.test(uuid) ? uuid : this.#placeholder(uuid.toLowerCase())))
      .replace(this.#serials, (serial) => serial.replace(/(?<!^0)\w|(?<=^0)[^x]/g, '0'));
  }

  /** Apart from `devices`, since a host may be called `gpu`, which is also a word of the formats. */
  host(text: string): string {
    return this.#hosts.reduce((masked, pattern) => masked.replace(pattern, HOST), text);
  }

  #placeholder(uuid: string): string {
    const number = (this.#uuids.size + 1).toString(16);
    const placeholder =
      this.#uuids.get(uuid) ??
      `${number.padStart(8, '0')}-0000-0000-0000-${number.padStart(12, '0')}`;
    this.#uuids.set(uuid, placeholder);
    return placeholder;
  }
}
