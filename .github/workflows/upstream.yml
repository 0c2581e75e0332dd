name: Upstream

# Builds upstream's real workspaces, which the tests cannot: they need Xcode, an NDK and additional download hosts.
on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: upstream-${{ github.ref }}

jobs:
  ios:
    # Not macos-latest: on macOS 26 the compiler wrapper of an older Bazel does not start.
    runs-on: macos-15
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        upstream: ["2.14.1", "2.17.0", litert-2.1.0]
    env:
      UPSTREAM: ${{ matrix.upstream }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Set the cache directory
        run: echo "TFLITE_FORGE_CACHE=$RUNNER_TEMP/forge" >> "$GITHUB_ENV"
      - run: ./inv build-ios --upstream "$UPSTREAM" --coreml
      - run: .ci/ios-app/check dist/ios true
      - if: ${{ failure() }}
        uses: actions/upload-artifact@v7
        with:
          name: log-ios-${{ matrix.upstream }}
          path: ${{ env.TFLITE_FORGE_CACHE }}/logs

  macos:
    runs-on: macos-15
    timeout-minutes: 240
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Set the cache directory
        run: echo "TFLITE_FORGE_CACHE=$RUNNER_TEMP/forge" >> "$GITHUB_ENV"
      - run: ./inv build-macos --upstream 2.17.0 --metal
      - if: ${{ failure() }}
        uses: actions/upload-artifact@v7
        with:
          name: log-macos
          path: ${{ env.TFLITE_FORGE_CACHE }}/logs

  linux:
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        upstream: ["2.17.0", litert-2.1.0]
        arch: [x86_64, aarch64]
    env:
      UPSTREAM: ${{ matrix.upstream }}
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Set the cache directory
        run: echo "TFLITE_FORGE_CACHE=$RUNNER_TEMP/forge" >> "$GITHUB_ENV"
      - run: ./inv build-linux --upstream "$UPSTREAM" --arch "$ARCH" --runner container
      - if: ${{ failure() }}
        uses: actions/upload-artifact@v7
        with:
          name: log-linux-${{ matrix.upstream }}-${{ matrix.arch }}
          path: ${{ env.TFLITE_FORGE_CACHE }}/logs

  android:
    runs-on: ubuntu-24.04
    timeout-minutes: 300
    strategy:
      fail-fast: false
      matrix:
        include:
          - { upstream: debian, ndk: "21.4.7075529", min_sdk: 26 }
          - { upstream: "2.17.0", ndk: "25.2.9519653", min_sdk: 21 }
          - { upstream: litert-2.1.0, ndk: "27.2.12479018", min_sdk: 24 }
    env:
      UPSTREAM: ${{ matrix.upstream }}
      NDK: ${{ matrix.ndk }}
      MIN_SDK: ${{ matrix.min_sdk }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.14"
      - name: Set the cache directory
        run: echo "TFLITE_FORGE_CACHE=$RUNNER_TEMP/forge" >> "$GITHUB_ENV"
      - name: Install the NDK
        run: |
          "$ANDROID_HOME/cmdline-tools/latest/bin/sdkmanager" --install "ndk;$NDK"
      - run: ./inv build-android --upstream "$UPSTREAM" --ndk "$ANDROID_HOME/ndk/$NDK" --gpu --min-sdk "$MIN_SDK" --runner container
      - if: ${{ failure() }}
        uses: actions/upload-artifact@v7
        with:
          name: log-android-${{ matrix.ndk }}
          path: ${{ env.TFLITE_FORGE_CACHE }}/logs
