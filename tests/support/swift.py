"""Runs Debian's Swift toolchain in a chroot, which requires root."""

import os

from tests.support.commands import require_program, run_command, skip_or_fail
from tests.support.real_files import get_cached_directory

KEYRING = "/usr/share/keyrings/debian-archive-keyring.gpg"
CHROOT_SCRIPT = """root=$1 directory=$2; shift 2
mount -t tmpfs none "$root/tmp" && mount --rbind /proc "$root/proc" && mount --rbind /dev "$root/dev" &&
mkdir -p "$root$directory" && mount --bind "$directory" "$root$directory" &&
exec chroot "$root" env -i -C "$directory" HOME=/tmp PATH=/usr/bin "$@"
"""


def _install_swift(directory):
    packages = "--include=swiftlang,swiftlang-dev,libc6-dev,libstdc++-14-dev"
    run_command(
        require_program("mmdebstrap"),
        "--quiet",
        "--variant=apt",
        f"--keyring={KEYRING}",
        packages,
        "trixie",
        directory,
    )


def run_in_swift_chroot(directory, *command):
    """Run `command` in the chroot, with `directory` mounted as its working directory.

    No other host directory is visible, except /proc and /dev.
    """
    if os.geteuid():
        skip_or_fail("root")
    return run_command(
        "unshare",
        "--mount",
        "sh",
        "-c",
        CHROOT_SCRIPT,
        "sh",
        get_cached_directory("swift-trixie", _install_swift),
        directory,
        *command,
    )
