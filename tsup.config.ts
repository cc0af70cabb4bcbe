import { defineConfig, type Options } from 'tsup';

const shared: Options = { target: 'node20', removeNodeProtocol: false, silent: true };
const library = {
  index: 'lib/index.ts',
  otel: 'lib/otel.ts',
  prometheus: 'lib/prometheus.ts',
  marks: 'lib/marks.ts',
};
const { index, ...others } = library;
const programs = { cli: 'lib/cli/main.ts', 'otlp-worker': 'lib/exporters/otlp-worker.ts' };

// So that the types need no `lib` setting in the program that uses them.
const dts = { entry: library, banner: '/// <reference lib="esnext.disposable" />' };

// tsup's own shim breaks in a folder with % or # in its name, and wherever `document` exists.
const importMetaUrl = {
  define: { 'import.meta.url': 'importMetaUrl' },
  banner: {
    js: "'use strict'; const importMetaUrl = require('node:url').pathToFileURL(__filename).href;",
  },
};

export default defineConfig([
  // Apart, since every chunk that it shared would be one more file to load on import.
  { ...shared, format: 'esm', entry: { index }, dts },
  { ...shared, format: 'esm', entry: { ...others, ...programs } },
  {
    ...shared,
    format: 'iife',
    platform: 'browser',
    minify: true,
    entry: { page: 'lib/report/page/main.ts' },
  },
  { ...shared, format: 'cjs', entry: library, dts, ...importMetaUrl },
]);
