name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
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
      # A tag's run can read the main branch's entries but not another tag's, so these also warm a release.
      - id: cache
        uses: actions/cache/restore@v5
        with:
          path: |
            ${{ env.TFLITE_FORGE_CACHE }}/downloads
            ${{ env.TFLITE_FORGE_CACHE }}/compiled
          key: forge-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: forge-
      - run: .ci/run
      - name: Save the cache, even after a failure
        if: ${{ !cancelled() && github.event_name == 'push' }}
        uses: actions/cache/save@v5
        with:
          path: |
            ${{ env.TFLITE_FORGE_CACHE }}/downloads
            ${{ env.TFLITE_FORGE_CACHE }}/compiled
          key: ${{ steps.cache.outputs.cache-primary-key }}
