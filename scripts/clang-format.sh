#!/usr/bin/env bash
# Runs clang-format, with the arguments given, on all C and C++.
set -euo pipefail
cd "$(dirname "$0")/.."
find native test bench \( -name '*.cc' -o -name '*.h' -o -name '*.c' \) -print0 |
  xargs -0 "${CLANG_FORMAT:-clang-format-14}" "$@"
