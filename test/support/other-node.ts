import { execFileSync } from 'node:child_process';

const node = process.env.GPU_NATIVE_TEST_NODE;
if (node) {
  const wanted = execFileSync(node, ['-p', 'process.version + process.arch']).toString().trim();
  if (wanted !== process.version + process.arch) throw new Error(`the tests are not in ${node}`);
  // Under an emulator, only its wrapper can be started.
  process.execPath = node;
}
