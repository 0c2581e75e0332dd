name: Release

on:
  push:
    tags: ["v*"]
  # A run started by hand builds and checks, and releases nothing.
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: release-${{ github.ref }}

jobs:
  build:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Set the cache directory
        run: echo "TFLITE_FORGE_CACHE=$RUNNER_TEMP/forge" >> "$GITHUB_ENV"
      # An entry cannot be changed, so each run starts from the newest and saves its own.
      - id: cache
        uses: actions/cache/restore@v5
        with:
          path: |
            ${{ env.TFLITE_FORGE_CACHE }}/downloads
            ${{ env.TFLITE_FORGE_CACHE }}/compiled
          key: forge-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: forge-
      - run: ./inv build-ios --metal --coreml
      - run: ./inv build-android --gpu
      - name: Save the cache, even after a failure
        if: ${{ !cancelled() }}
        uses: actions/cache/save@v5
        with:
          path: |
            ${{ env.TFLITE_FORGE_CACHE }}/downloads
            ${{ env.TFLITE_FORGE_CACHE }}/compiled
          key: ${{ steps.cache.outputs.cache-primary-key }}
      # An artifact loses file modes and symbolic links.
      - run: tar -cf dist.tar dist
      - uses: actions/upload-artifact@v7
        with:
          name: dist
          path: dist.tar
          overwrite: true

  check:
    needs: build
    # A hosted Mac's GPU is virtual. The variable names a self-hosted runner to use instead.
    runs-on: ${{ vars.MACOS_RUNNER || matrix.image }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        image: [macos-26, xcode-27] # Xcode 26 and 27. The App Store accepts no older version.
        frameworks: [ios, ios-dynamic]
        use_frameworks: [true, false]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - uses: actions/download-artifact@v8
        with:
          name: dist
      - run: tar -xf dist.tar
      - run: .ci/ios-app/check "dist/$TARGET" "$USE_FRAMEWORKS"
        env:
          TARGET: ${{ matrix.frameworks }}
          USE_FRAMEWORKS: ${{ matrix.use_frameworks }}

  flutter:
    needs: build
    runs-on: macos-26
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        manager: [swiftpm, cocoapods]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - uses: actions/download-artifact@v8
        with:
          name: dist
      - run: tar -xf dist.tar
      - name: Install Flutter
        run: |
          git clone --filter=blob:none --branch stable https://github.com/flutter/flutter "$RUNNER_TEMP/flutter"
          echo "$RUNNER_TEMP/flutter/bin" >> "$GITHUB_PATH"
      - run: .ci/flutter-app/check dist "$MANAGER"
        env:
          MANAGER: ${{ matrix.manager }}

  android:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        api: [21, 35]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - uses: actions/download-artifact@v8
        with:
          name: dist
      - run: tar -xf dist.tar
      - name: Let the emulator use KVM
        run: sudo chmod a+rw /dev/kvm
      - run: .ci/android/check dist "$API"
        env:
          API: ${{ matrix.api }}

  flutter-android:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - uses: actions/download-artifact@v8
        with:
          name: dist
      - run: tar -xf dist.tar
      - name: Install Flutter
        run: |
          git clone --filter=blob:none --branch stable https://github.com/flutter/flutter "$RUNNER_TEMP/flutter"
          echo "$RUNNER_TEMP/flutter/bin" >> "$GITHUB_PATH"
      - run: .ci/flutter-app/check-android dist

  release:
    needs: [android, check, flutter, flutter-android]
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - uses: actions/download-artifact@v8
        with:
          name: dist
      - run: tar -xf dist.tar
      - name: Install the packages before the token is in the environment
        run: ./inv --list
      - run: ./inv release --tag "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --api-url "$GITHUB_API_URL"
        env:
          GITHUB_TOKEN: ${{ github.token }}
