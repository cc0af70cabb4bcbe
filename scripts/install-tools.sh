#!/usr/bin/env bash
# Installs what `npm run lint`, `test:real`, `test:native` and `bench` need, on Debian 12.
# Servers and NVIDIA's files go into .tools, so no service is started.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools
mkdir -p "$tools"

if ! command -v micromamba >/dev/null; then
  echo 'install-tools: micromamba is needed for the conda-forge packages; put it on the PATH' >&2
  exit 1
fi

as_root() { if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi; }

packages=(clang-format-14 cmake g++ libgtest-dev make)
if ! dpkg -s "${packages[@]}" >/dev/null 2>&1 || [ ! -d "$tools/debian" ]; then
  as_root apt-get update -qq
  as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}"

  downloads=$(mktemp -d)
  chmod a+rwx "$downloads"
  (cd "$downloads" && apt-get download -qq prometheus prometheus-node-exporter)
  for archive in "$downloads"/*.deb; do dpkg -x "$archive" "$downloads/files"; done
  rm -rf "$tools/debian"
  mv "$downloads/files" "$tools/debian"
  rm -rf "$downloads"
fi

# conda FOLDER ARGUMENT... installs again only when the arguments have changed.
conda() {
  local prefix=$tools/$1
  shift
  [ "$(cat "$prefix/.arguments" 2>/dev/null)" != "$*" ] || return 0
  rm -rf "$prefix"
  micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@"
  echo "$*" >"$prefix/.arguments"
}

conda nvml-12.2 --no-deps cuda-nvml-dev=12.2
conda nvml-13.2 --no-deps cuda-nvml-dev=13.2
conda python python=3.12 'nvidia-ml-py>=13.590' opentelemetry-proto
conda linters ruff shellcheck
