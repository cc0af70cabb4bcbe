import { compileProgram, run } from '../support/processes.js';

const SOURCES = [
  'test/gpu/time_calls.cc',
  ...['library', 'query', 'calls'].map((name) => `native/sources/gpu/nvml/${name}.cc`),
  ...['file', 'exit_gate'].map((name) => `native/core/${name}.cc`),
];

/** Without `library`, of this machine's driver. */
export function timeCalls(library?: string) {
  return run(compileProgram('time_calls', SOURCES), library ? [library] : []);
}
