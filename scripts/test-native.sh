#!/usr/bin/env bash
# Runs the C++ tests, and the teardown tests in Node, under ASan with UBSan and under TSan.
set -euo pipefail
cd "$(dirname "$0")/.."

# under NAME SANITIZERS RUNTIME
under() {
  local out=$PWD/build-dev/$1
  npx cmake-js build --debug --out "$out" --CDSANITIZE="$2" --parallel "$(nproc)" --log-level error
  # GCC 12's runtimes cannot map their shadow memory under the address randomization of new kernels.
  setarch -R "$out/native_tests" --gtest_brief=1
  GPU_NATIVE_ADDON=$out/Debug/gpu_native.node \
    GPU_NATIVE_TEST_PRELOAD="$("${CXX:-c++}" -print-file-name="$3") $("${CXX:-c++}" -print-file-name=libstdc++.so)" \
    setarch -R npx vitest run --project default test/core/teardown.test.ts
}

under asan address,undefined libasan.so
under tsan thread libtsan.so
ln -sf build-dev/asan/compile_commands.json compile_commands.json
