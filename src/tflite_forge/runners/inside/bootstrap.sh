#!/bin/sh
# bootstrap.sh TOOLS_NAME INSTALLER: the entry point of a job. If any file of the locked tools is missing or
# truncated, it installs them from the downloads. It then executes the driver with the toolchain's Python.
set -eu
tools=$FORGE_STATE/unpacked/$1
mkdir -p "$FORGE_STATE/unpacked"

list_file_sizes() {
    find "$tools" -name __pycache__ -prune -o ! -type d -printf '%P %s\n' | LC_ALL=C sort
}

is_toolchain_complete() {
    [ -f "$tools/identity" ] && [ -s "$tools.files" ] && [ -z "$(list_file_sizes | LC_ALL=C comm -13 - "$tools.files")" ]
}

(
    flock 9
    if ! is_toolchain_complete; then
        echo "forge-step: Installing the toolchain"
        staging_directory=$tools.installing
        rm -rf "$tools" "$staging_directory"
        mkdir "$staging_directory"
        ln -s "$FORGE_DOWNLOADS" "$staging_directory/downloads"
        cd "$staging_directory"
        { echo @EXPLICIT; sed 's|^|./downloads/|' "$FORGE_JOB/tools.txt"; } >explicit.txt
        cp "$FORGE_DOWNLOADS/$2" micromamba
        chmod +x micromamba
        HOME=$staging_directory ./micromamba create --no-rc --offline --quiet --yes \
            --root-prefix "$staging_directory/root" --prefix "$tools" --file explicit.txt
        cd /
        rm -rf "$staging_directory"
        touch "$tools/WORKSPACE"
        list_file_sizes >"$tools.files"
        echo "$1" >"$tools/identity.new"
        mv "$tools/identity.new" "$tools/identity"
    fi
    exports='exports_files(["identity", "bin/clang-21", "bin/flatc", "bin/llvm-ar-21"])'
    grep -qsF "$exports" "$tools/BUILD.bazel" || echo "$exports" >"$tools/BUILD.bazel"
) 9>"$tools.lock"
exec "$tools/bin/python3" -E -s -B -u "$FORGE_JOB/inside/driver.py"
