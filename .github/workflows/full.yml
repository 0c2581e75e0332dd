name: Full tests

# Runs each area of `./inv test --full` as a separate job. tests/cli/test_docs.py checks the list of areas.
on:
  schedule:
    - cron: "43 2 * * 6"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: full-${{ github.ref }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 360
    strategy:
      fail-fast: false
      matrix:
        area:
          - android
          - armnn
          - caching
          - delegate-suite
          - emulator
          - gpu
          - ios
          - kernel-suite
          - linux
          - linux-aarch64
          - macos
          - memory
          - released
          - reproducible
          - search
          - selective
          - sources
          - swift
          - upstream
          - windows
    env:
      AREA: ${{ matrix.area }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
          fetch-depth: 0 # Tests open the recipes of the last release.
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Set the cache directory
        run: echo "TFLITE_FORGE_CACHE=$RUNNER_TEMP/forge" >> "$GITHUB_ENV"
      # The cache is only restored: one entry per area would evict the entries that CI and releases use.
      - uses: actions/cache/restore@v5
        with:
          path: |
            ${{ env.TFLITE_FORGE_CACHE }}/downloads
            ${{ env.TFLITE_FORGE_CACHE }}/compiled
          key: forge-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: forge-
      - run: .ci/run --full --area "$AREA"
