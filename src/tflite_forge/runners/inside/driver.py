"""Executes job.json: unpacks the sources, then runs Bazel on the workspace or a Python module of the job."""

import errno
import fcntl
import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:  # The driver runs as a script, where the package cannot be imported.
    from tflite_forge.runners.inside.protocol import ArchiveSpec, JobFile, SourceSpec

MIN_FREE_DISK_BYTES = 64 * 2**20
SECONDS_PER_YEAR = 365 * 24 * 3600
INTERRUPTED_EXIT_CODE = 130
BAZEL_FILE_NAMES = {"BUILD", "BUILD.bazel", "WORKSPACE", "WORKSPACE.bazel", "MODULE.bazel"}


class ArchiveMember(NamedTuple):
    name: str
    content: IO[bytes] | str
    """The stream of a regular file, or the target of a symbolic link."""
    is_executable: bool = False


class DriverError(Exception):
    """The job cannot continue. The host reports the message as the cause."""


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with directory.with_name(directory.name + ".lock").open("w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        yield


def iter_tar_members(stream: IO[bytes]) -> Iterator[ArchiveMember]:
    with tarfile.open(fileobj=stream) as archive:
        for entry in archive:
            if entry.issym():
                yield ArchiveMember(entry.name, entry.linkname)
            elif content := archive.extractfile(entry):
                yield ArchiveMember(entry.name, content, is_executable=bool(entry.mode & 0o100))


def iter_archive_members(archive_path: Path, tools_directory: Path) -> Iterator[ArchiveMember]:
    if archive_path.suffix == ".deb":
        ar_program = tools_directory / "bin" / "llvm-ar-21"
        names = subprocess.check_output([ar_program, "t", archive_path], text=True).split()
        data_name = next(name for name in names if "data.tar" in name)
        data_tarball = subprocess.check_output([ar_program, "p", archive_path, data_name])
        yield from iter_tar_members(io.BytesIO(data_tarball))
    elif archive_path.suffix in (".conda", ".whl", ".zip"):
        with zipfile.ZipFile(archive_path) as archive:
            for entry in archive.infolist():
                if archive_path.suffix != ".conda" and not entry.is_dir():
                    yield ArchiveMember(entry.filename, archive.open(entry))
                elif entry.filename.startswith("pkg-"):
                    yield from iter_tar_members(io.BytesIO(archive.read(entry)))
    else:
        with archive_path.open("rb") as stream:
            yield from iter_tar_members(stream)


def write_member(member: ArchiveMember, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    if isinstance(member.content, str):
        path.symlink_to(member.content)
        return
    with path.open("wb") as stream:
        shutil.copyfileobj(member.content, stream)
    if member.is_executable:
        path.chmod(0o755)


def extract_archive(archive: ArchiveSpec, output_directory: Path, tools_directory: Path) -> None:
    archive_path = Path(os.environ["FORGE_DOWNLOADS"], archive["path"])
    keep_prefixes = tuple(name.rstrip("/") + "/" for name in archive["keep"])
    for member in iter_archive_members(archive_path, tools_directory):
        if not member.name.startswith(archive.get("root", "")):
            continue
        stripped_path = PurePosixPath(*PurePosixPath(member.name).parts[archive["strip"] :])
        if not stripped_path.name or stripped_path.name in BAZEL_FILE_NAMES:
            continue
        if keep_prefixes and not f"{stripped_path}/".startswith(keep_prefixes):
            continue
        path = output_directory / stripped_path
        if not path.parent.resolve().is_relative_to(output_directory.resolve()) or stripped_path.name == "..":
            raise DriverError(
                f"{archive_path.name} contains {member.name}, which is outside the extraction directory."
            )
        write_member(member, path)


def apply_patch(patch_path: Path, source_directory: Path, tools_directory: Path) -> bool:
    """Apply `patch_path` to `source_directory`, and return whether it applied exactly."""
    options = ["-p1", "--fuzz=0", "--forward", "--batch", "--no-backup-if-mismatch"]
    command = [str(tools_directory / "bin" / "patch"), *options, f"--input={patch_path}"]
    return subprocess.run(command, cwd=source_directory, check=False).returncode == 0


def unpack_source(
    source: SourceSpec, source_directory: Path, job_directory: Path, tools_directory: Path
) -> None:
    """Create `source_directory` atomically. Its name contains a hash of all of its inputs."""
    staging_directory = source_directory.with_name(source_directory.name + ".unpacking")
    shutil.rmtree(staging_directory, ignore_errors=True)
    staging_directory.mkdir()
    for archive in source["archives"]:
        try:
            extract_archive(archive, staging_directory, tools_directory)
        except (tarfile.TarError, zipfile.BadZipFile, EOFError) as error:
            raise DriverError(f"{Path(archive['path']).name} is not a tar or zip archive.") from error
    for patch in source["patches"]:
        if not apply_patch(
            Path(f"{job_directory}/workspace/recipe/{patch}"), staging_directory, tools_directory
        ):
            raise DriverError(f"The patch {patch} does not apply to {source['name']}.")
    (staging_directory / "identity").write_text(source_directory.name)
    get_size_index_path(source_directory).write_text(json.dumps(read_file_sizes(staging_directory)))
    shutil.rmtree(source_directory, ignore_errors=True)
    staging_directory.rename(source_directory)


def get_size_index_path(source_directory: Path) -> Path:
    """Return the JSON file that records the size of each file that was unpacked to `source_directory`."""
    return source_directory.with_name(source_directory.name + ".files")


def read_file_sizes(directory: Path) -> dict[str, int]:
    sizes = {}
    for parent, _, file_names in os.walk(directory):
        for file_name in file_names:
            path = f"{parent}/{file_name}"
            sizes[path.removeprefix(str(directory))] = os.lstat(path).st_size
    return sizes


def is_source_complete(source_directory: Path) -> bool:
    """Return whether every unpacked file exists with its recorded size.

    Disk cleanup tools may delete some of the files and leave the others.
    """
    try:
        expected_sizes: dict[str, int] = json.loads(get_size_index_path(source_directory).read_text())
    except OSError, ValueError:
        return False
    return expected_sizes.items() <= read_file_sizes(source_directory).items()


def refresh_bazel_timestamps(tools_directory: Path) -> None:
    """Set the modification time of Bazel's installed files to ten years in the future.

    Bazel reports a corrupt installation if any of these times is less than nine years in the future.
    """
    now = time.time()
    for path in (tools_directory / "share" / "bazel" / "install").glob("*/**/*"):
        if path.is_file() and path.stat().st_mtime < now + 9.5 * SECONDS_PER_YEAR:
            os.utime(path, (now, now + 10 * SECONDS_PER_YEAR))


def run_bazel(arguments: list[str], job_directory: Path, work_directory: Path, tools_directory: Path) -> int:
    """Run `bazel build` with `arguments` on a copy of the job's workspace, and return the exit code."""
    refresh_bazel_timestamps(tools_directory)
    workspace = work_directory / "workspace"
    shutil.rmtree(workspace, ignore_errors=True)
    shutil.copytree(job_directory / "workspace", workspace)
    command = [
        str(tools_directory / "bin" / "bazel-real"),
        "--nosystem_rc",
        f"--output_base={work_directory / 'output'}",
        # Bazel's helper programs find their libraries by a path relative to this directory.
        f"--output_user_root={tools_directory / 'share' / 'bazel'}",
        f"--server_javabase={tools_directory / 'lib' / 'jvm'}",
        "build",
        f"--disk_cache={os.environ['FORGE_COMPILED']}",
        *arguments,
    ]
    environment = {
        "BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN": "1",
        "FORGE_JOB": str(job_directory),
        "HOME": str(work_directory),
        "PATH": "/usr/bin:/bin",
        "USER": "builder",
    }
    with subprocess.Popen(command, cwd=workspace, env=environment, stdin=subprocess.DEVNULL) as process:
        try:
            exit_code = process.wait()
        except KeyboardInterrupt:
            exit_code = process.wait()  # Bazel received the same signal, and is stopping its compilers.
    return 128 - exit_code if exit_code < 0 else exit_code


def copy_outputs(copies: dict[str, str], origin_directory: Path, job_directory: Path) -> None:
    """Copy files from `origin_directory` to the job's out/. `copies` maps each destination to its origin."""
    for destination, origin in copies.items():
        origin_path = origin_directory / origin
        if not origin_path.is_file():
            raise DriverError(f"The recipe names {origin.partition('/')[2]}, which is not in its source.")
        destination_path = job_directory / "out" / destination
        destination_path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(origin_path, destination_path)


def build_outputs(job: JobFile, job_directory: Path, work_directory: Path, tools_directory: Path) -> int:
    """Run Bazel, copy its outputs to the job's out/bin/ if it succeeds, and return its exit code."""
    with lock_directory(work_directory):
        print("forge-step: Building")
        exit_code = run_bazel(job["arguments"], job_directory, work_directory, tools_directory)
        if exit_code == 0:
            copies = {f"bin/{name}": name for name in job["outputs"]}
            copy_outputs(copies, work_directory / "workspace" / "bazel-bin" / "forge", job_directory)
        elif shutil.disk_usage(work_directory).free < MIN_FREE_DISK_BYTES:
            # On a full disk, Bazel cannot store the compiler's error message, so the log would not have it.
            print(os.strerror(errno.ENOSPC))
    return exit_code


def main() -> int:
    job_directory = Path(os.environ["FORGE_JOB"])
    state_directory = Path(os.environ["FORGE_STATE"])
    unpacked_directory = state_directory / "unpacked"
    job: JobFile = json.loads((job_directory / "job.json").read_text(encoding="utf-8"))
    tools_directory = (unpacked_directory / job["tools"]).resolve()
    for source in job["sources"]:
        source_directory = unpacked_directory / source["folder"]
        with lock_directory(source_directory):
            if not is_source_complete(source_directory):
                print("forge-step: Unpacking the sources")
                unpack_source(source, source_directory, job_directory, tools_directory)
    copy_outputs(job["copies"], unpacked_directory, job_directory)
    if module := job.get("module"):
        os.chdir(job_directory)
        os.execv(sys.executable, [sys.executable, "-E", "-s", "-B", "-u", "-m", module])
    if not job.get("arguments"):
        return 0
    return build_outputs(job, job_directory, state_directory / "work" / job["name"], tools_directory)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (DriverError, OSError) as error:
        sys.exit(f"forge-error: {error}")
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED_EXIT_CODE)
