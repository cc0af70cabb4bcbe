#!/usr/bin/env bash
# Checks all code. With --fix, rewrites what the tools can mend. `npm run tools` installs them.
set -euo pipefail
cd "$(dirname "$0")/.."
PATH=$PWD/node_modules/.bin:$PWD/.tools/linters/bin:$PATH

mapfile -t native < <(find native test bench -name '*.cc' -o -name '*.h' -o -name '*.c')
python=(--no-cache --line-length 100 --target-version py38 bench python test)

if [ "${1:-}" = --fix ]; then
  biome check --write
  clang-format-14 -i "${native[@]}"
  ruff format "${python[@]}"
  exit
fi

biome ci --error-on-warnings
tsc --noEmit
tsc --noEmit --project lib/report/page
clang-format-14 --dry-run --Werror "${native[@]}"
ruff format --check "${python[@]}"
ruff check --select E4,E7,E9,F "${python[@]}"
mypy --strict --cache-dir /dev/null --ignore-missing-imports bench/*.py python/*.py python/hook/*.py
shellcheck .ci/run scripts/*.sh
actionlint .github/workflows/*.yml
