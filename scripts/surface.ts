// What is promised to programs, one fact on each line: types, flags, variables and metrics.

import { resolve } from 'node:path';
import ts from 'typescript';
import { catalog } from '../lib/catalog/index.js';
import { prometheusName } from '../lib/catalog/prometheus-names.js';
import { createProgram } from '../lib/cli/program.js';
import { entriesOf, SETTINGS } from '../lib/config/settings.js';
import manifest from '../package.json';

const root = resolve(import.meta.dirname, '..');
export const SURFACE_FILE = `${root}/test/surface.txt`;

/** Types of what programs see without importing it. */
const UNEXPORTED = [
  [`${root}/lib/core/errors.ts`, 'ErrorCode'],
  [`${root}/lib/report/types.ts`, 'Report'],
] as const;

const ENTRIES = Object.keys(manifest.exports)
  .filter((path) => !path.endsWith('.json'))
  .map((path) => ({
    specifier: manifest.name + path.slice(1),
    file: `${root}/lib/${path.slice(2) || 'index'}.ts`,
  }));

class TypeLister {
  readonly lines: string[] = [];
  readonly #listed = new Set<ts.Symbol>();

  constructor(private readonly checker: ts.TypeChecker) {}

  /** Also lists the project's types that it names, exported or not. */
  add(named: ts.Symbol): void {
    const symbol =
      named.flags & ts.SymbolFlags.Alias ? this.checker.getAliasedSymbol(named) : named;
    const node = symbol.declarations?.[0];
    if (!node?.getSourceFile().fileName.startsWith(`${root}/lib/`)) return;
    if (this.#listed.has(symbol)) return;
    this.#listed.add(symbol);
    const { name } = symbol;
    if (ts.isFunctionDeclaration(node)) this.#addSignature(name, node);
    else if (ts.isInterfaceDeclaration(node)) this.#addInterface(node);
    else if (ts.isVariableDeclaration(node)) this.#addType(`${name}:`, node.type);
    else if (ts.isTypeAliasDeclaration(node)) this.#addType(`${name} =`, node.type);
    else if (!ts.isTypeParameterDeclaration(node)) throw new Error(`cannot describe ${name}`);
  }

  #addInterface({ name, heritageClauses, members }: ts.InterfaceDeclaration): void {
    for (const base of [...(heritageClauses ?? [])].flatMap(({ types }) => [...types]))
      this.#addType(`${name.text} extends`, base);
    for (const member of members) {
      const path = `${name.text}.${member.name?.getText()}${member.questionToken ? '?' : ''}`;
      if (ts.isMethodSignature(member)) this.#addSignature(path, member);
      else this.#addType(`${path}:`, (member as ts.PropertySignature).type);
    }
  }

  #addSignature(path: string, { parameters, type }: ts.SignatureDeclarationBase): void {
    for (const [index, parameter] of parameters.entries()) {
      const optional = parameter.questionToken || parameter.initializer ? '?' : '';
      this.#addType(`${path}(${index}${optional}):`, parameter.type);
    }
    this.#addType(`${path}():`, type);
  }

  /** A line for each member of a union, so that one can be added. */
  #addType(head: string, node: ts.TypeNode | undefined): void {
    if (!node) throw new Error(`${head} needs a declared type`);
    const follow = (part: ts.Node): void => {
      const name = ts.isTypeReferenceNode(part)
        ? part.typeName
        : ts.isExpressionWithTypeArguments(part) && part.expression;
      const symbol = name && this.checker.getSymbolAtLocation(name);
      if (symbol) this.add(symbol);
      part.forEachChild(follow);
    };
    follow(node);
    const type = this.checker.getTypeFromTypeNode(node);
    const computed = ts.isIndexedAccessTypeNode(node) && type.isUnion();
    const members = computed
      ? type.types.map((member) => this.checker.typeToString(member))
      : (ts.isUnionTypeNode(node) ? [...node.types] : [node]).map((member) => member.getText());
    this.lines.push(...members.map((text) => `type ${head} ${text.replace(/\s+/g, ' ')}`));
  }
}

function typeLines(): string[] {
  const program = ts.createProgram(
    [...ENTRIES.map(({ file }) => file), ...UNEXPORTED.map(([file]) => file)],
    {
      module: ts.ModuleKind.Preserve,
      target: ts.ScriptTarget.ES2022,
      lib: ['lib.es5.d.ts'],
      types: [],
    },
  );
  const checker = program.getTypeChecker();
  const lister = new TypeLister(checker);
  const exportsOf = (file: string) =>
    checker.getExportsOfModule(checker.getSymbolAtLocation(program.getSourceFile(file)!)!);
  const exports = ENTRIES.flatMap(({ specifier, file }) => {
    const symbols = exportsOf(file);
    for (const symbol of symbols) lister.add(symbol);
    return symbols.map(({ name }) => `export ${specifier} ${name}`);
  });
  for (const [file, name] of UNEXPORTED)
    lister.add(exportsOf(file).find((symbol) => symbol.name === name)!);
  return [...exports, ...lister.lines];
}

async function valueLines(): Promise<string[]> {
  const modules = await Promise.all(ENTRIES.map(({ file }) => import(file)));
  return ENTRIES.flatMap(({ specifier }, i) =>
    Object.keys(modules[i]).map((name) => `value ${specifier} ${name}`),
  );
}

function commandLines(): string[] {
  return createProgram().commands.flatMap((command) => {
    const { options, registeredArguments } = command;
    const demanded = [
      ...options.filter(({ mandatory }) => mandatory).map(({ long }) => long),
      ...registeredArguments.filter(({ required }) => required).map(() => 'ARGUMENT'),
    ];
    const positional = registeredArguments.flatMap(({ argChoices = ['VALUE'] }, i) =>
      argChoices.map((value) => `argument ${command.name()} ${i} ${value}`),
    );
    const flags = options.flatMap(({ short, long, required, argChoices }) => {
      const values = argChoices ?? [required ? 'VALUE' : ''];
      return [short ?? [], long ?? []]
        .flat()
        .flatMap((flag) => values.map((value) => `flag ${command.name()} ${flag} ${value}`.trim()));
    });
    return [['command', command.name(), ...demanded].join(' '), ...positional, ...flags];
  });
}

function settingLines(): string[] {
  return entriesOf(SETTINGS).flatMap(([name, { variables = [] }]) => [
    `setting ${name}`,
    ...variables.map((variable) => `variable ${variable} ${name}`),
  ]);
}

function metricLines(): string[] {
  return [...catalog.values()].flatMap((metric) => [
    `metric ${metric.name} ${metric.kind} ${metric.unit} ${prometheusName(metric)}`,
    ...metric.attributes.map((attribute) => `attribute ${metric.name} ${attribute}`),
    ...metric.group.attributes.map((attribute) => `attribute ${metric.group.scope} ${attribute}`),
  ]);
}

export async function currentSurface(): Promise<string[]> {
  return [
    ...new Set([
      ...typeLines(),
      ...(await valueLines()),
      ...commandLines(),
      ...settingLines(),
      ...metricLines(),
    ]),
  ];
}
