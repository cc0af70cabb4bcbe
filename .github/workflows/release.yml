name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  pack:
    runs-on: ubuntu-24.04
    # Debian 12, which the tools are installed for. The sanitizers need setarch, which seccomp forbids.
    container:
      image: node:20-bookworm
      options: --init --security-opt seccomp=unconfined
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: The tag is the package's version
        run: test "$GITHUB_REF_NAME" = "v$(node -p 'require("./package.json").version')"
      - run: git config --global --add safe.directory '*'
      - run: .ci/run
      - run: npm run release
      - uses: actions/upload-artifact@v4
        with:
          name: tarball
          path: gpu-native-*.tgz
          if-no-files-found: error

  publish:
    needs: pack
    runs-on: ubuntu-24.04
    environment: npm
    steps:
      - uses: actions/setup-node@v4
        with:
          node-version: 24
      - uses: actions/download-artifact@v4
        with:
          name: tarball
      - name: Publish the tarball that was tested
        env:
          NPM_TOKEN: ${{ secrets.NPM_TOKEN }}
        run: |
          registry=$(npm config get registry)
          npm config set "${registry#https:}:_authToken" "$NPM_TOKEN"
          npm publish ./gpu-native-*.tgz
