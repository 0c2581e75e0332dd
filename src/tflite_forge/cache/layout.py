"""The directory layout of the per-user cache."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from tflite_forge.core.files import acquire_file_lock
from tflite_forge.core.paths import get_cache_directory

RELOCATION_LINK_NAME = "moved-by-tflite-forge"


@dataclass(frozen=True)
class Cache:
    root: Path = field(default_factory=get_cache_directory)

    @property
    def downloads(self) -> Path:
        return self.root / "downloads"

    @property
    def compiled(self) -> Path:
        """Bazel's disk cache, which both runners share."""
        return self.root / "compiled"

    @property
    def state(self) -> Path:
        """The host runner's tools, sources and Bazel directories. The container runner uses a volume."""
        return self.root / "state"

    @property
    def jobs(self) -> Path:
        return self.root / "jobs"

    @property
    def logs(self) -> Path:
        return self.root / "logs"

    @property
    def locks(self) -> Path:
        """The lock files that serialize jobs, and that block `clean` while a build runs."""
        return self.root / "locks"

    def find_relocated_state(self) -> Path | None:
        """Return the directory that `ensure_bazel_state` created outside the cache.

        Return None if it no longer exists, or if a symlink or another user's directory has replaced it.
        """
        link = self.state / RELOCATION_LINK_NAME
        if not (link.is_symlink() and link.is_dir()):
            return None
        target = link.readlink()
        has_same_owner = link.stat().st_uid == link.lstat().st_uid
        return target if has_same_owner and not target.is_symlink() else None

    def ensure_bazel_state(self) -> Path:
        """Return `state`, or a directory in /var/tmp if that path is not ASCII.

        Bazel's JVM cannot start from a path that is not ASCII.
        """
        if str(self.state).isascii():
            return self.state
        link = self.state / RELOCATION_LINK_NAME
        with acquire_file_lock(self.state / f"{RELOCATION_LINK_NAME}.lock"):
            directory = self.find_relocated_state()
            if directory is None:
                directory = Path(tempfile.mkdtemp(prefix="tflite-forge-", dir="/var/tmp"))
                link.unlink(missing_ok=True)
                link.symlink_to(directory)
                (directory / "compiled").symlink_to(self.compiled)
        return directory

    def create_directories(self) -> None:
        """Create the cache's directories if they do not exist."""
        for directory in (self.downloads, self.compiled, self.state, self.jobs, self.logs):
            directory.mkdir(parents=True, exist_ok=True)
