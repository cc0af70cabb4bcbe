// A capture is the output of several commands, each under a "# STATE :: TITLE" line.

import { stripVTControlCharacters } from 'node:util';

export interface Line {
  readonly number: number;
  readonly text: string;
}

export class Malformed extends Error {
  constructor(message: string, line?: Line) {
    super(line ? `line ${line.number}: ${message}` : message);
  }
}

export class Sections {
  readonly #sections: { state: string; title: string; lines: Line[] }[] = [];

  constructor(text: string) {
    for (const [index, raw] of stripVTControlCharacters(text).split('\n').entries()) {
      const line = raw.trim();
      const [, state, title] = /^#\s*(\w+)\s*::\s*(.+)$/.exec(line) ?? [];
      if (state && title)
        this.#sections.push({
          state: state.toLowerCase(),
          title: title.replace(/\s+/g, ' '),
          lines: [],
        });
      else if (line !== '' && !line.startsWith('#'))
        this.#sections.at(-1)?.lines.push({ number: index + 1, text: line });
    }
  }

  get isEmpty(): boolean {
    return this.#sections.length === 0;
  }

  /** Without blank lines and comments. */
  linesOf(state: string, titleStart: string): readonly Line[] | undefined {
    return this.#sections.find(
      (section) => section.state === state && section.title.startsWith(titleStart),
    )?.lines;
  }
}
