"""Seeded sequences of installs, edits, Git commands and interruptions lose no byte that the user wrote.

Each thing that the user writes has a unique token. A token counts as recoverable while a file of the project,
a backup or Git's object store has it. The lock file does not count, since it can be lost. Set INSTALL_SEEDS
for more sequences.
"""

import contextlib
import os
import random
import re
import subprocess

import pytest

from tests.install.interruptions import run_interrupted
from tests.install.projects import (
    DESKTOP_FILES,
    OLD_PLUGIN,
    commit_all,
    create_flutter_app,
    install,
    run_git,
    uninstall,
    write_files,
)
from tflite_forge.core.errors import ForgeError
from tflite_forge.projects.lockfile import LOCK_FILENAME
from tflite_forge.projects.private_text import WORK_DIRECTORY

SEED_COUNT = int(os.environ.get("INSTALL_SEEDS", "12"))
STEP_COUNT = 16
TOKEN = re.compile(rb"user-token-\d+;")
LIBRARIES = {
    "app": ["blobs/libtensorflowlite_c-linux.so", "blobs/libtensorflowlite_c-mac.dylib"],
    "plugin": ["ios/TensorFlowLiteC.framework/TensorFlowLiteC"],
}
COMMENTS = dict.fromkeys([".yaml", ".podspec", ".txt", ".sh"], "#") | {".swift": "//", ".dart": "//"}


class Sequence:
    def __init__(self, seed, directory, releases):
        self.random, self.releases = random.Random(seed), releases
        self.tokens, self.token_count = set(), 0
        self.kind = self.random.choice(sorted(LIBRARIES))
        if self.kind == "app":
            self.root = create_flutter_app(directory, DESKTOP_FILES | {"lib/main.dart": "void main() {}\n"})[
                0
            ]
        else:
            self.root = write_files(directory / "plugin", OLD_PLUGIN | {"ios/.gitignore": ""})
        ignored = self.random.choice(["", "blobs/\n*.framework/\n"])
        write_files(self.root, {".gitignore": f".dart_tool/\n{ignored}"})
        self.write_library()
        commit_all(self.root)

    def create_token(self):
        self.token_count += 1
        self.tokens.add(token := b"user-token-%d;" % self.token_count)
        return token

    def list_files(self, with_backups=False):
        paths = (path for path in self.root.rglob("*") if path.is_file() and path.name != LOCK_FILENAME)
        skipped = {".git", "records"} if with_backups else {".git", WORK_DIRECTORY}
        return sorted(path for path in paths if skipped.isdisjoint(path.parts))

    def find_tokens(self, with_backups=False):
        data = [path.read_bytes() for path in self.list_files(with_backups)]
        if with_backups:
            command = ["git", "cat-file", "--batch-all-objects", "--batch"]
            data.append(subprocess.run(command, cwd=self.root, capture_output=True, check=True).stdout)
        return set(TOKEN.findall(b"".join(data)))

    def write_library(self):
        write_files(self.root, {self.random.choice(LIBRARIES[self.kind]): b"\0" + self.create_token()})

    def edit_text(self):
        path = self.random.choice([path for path in self.list_files() if path.suffix in COMMENTS])
        line = b"%s %s\n" % (COMMENTS[path.suffix].encode(), self.create_token())
        lines = path.read_bytes().splitlines(keepends=True)
        lines.insert(self.random.randint(0, len(lines)), line)
        path.write_bytes(b"".join(lines))

    def add_file(self):
        directory = self.random.choice(self.list_files()).parent
        write_files(
            directory, {self.random.choice(["notes", "_CodeSignature/CodeResources"]): self.create_token()}
        )

    def delete_lock(self):
        (self.root / LOCK_FILENAME).unlink(missing_ok=True)

    def run_git(self):
        commands = self.random.choice(
            [
                [["add", "--all"], ["commit", "--message", "Work"]],
                [["stash", "--include-untracked"]],
                [["stash", "pop"], ["checkout", "--ours", "."], ["reset"]],
                [["checkout", "--force", "HEAD~1"]],
                [["checkout", "--force", "-"]],
            ]
        )
        for command in commands:
            with contextlib.suppress(AssertionError):  # There may be nothing to commit, pop or return to.
                run_git(self.root, *command)

    def choose_task(self):
        release, linkage = self.random.choice(self.releases)
        platforms = self.random.choice([[], ["ios"], ["linux"] if self.kind == "app" else []])
        tasks = [lambda: install(release, self.root, platforms, linkage), lambda: uninstall(self.root)]
        return self.random.choices([*tasks, lambda: install("", self.root)], [4, 2, 1])[0]

    def run_task(self):
        with contextlib.suppress(ForgeError):
            self.choose_task()()

    def interrupt_task(self):
        operation_index = int(2 ** self.random.uniform(0, 8))
        run_interrupted(self.choose_task(), self.root, operation_index, self.random.random() < 0.5)

    def run_step(self):
        user_steps = [self.write_library, self.edit_text, self.add_file, self.delete_lock, self.run_git]
        step = self.random.choices([*user_steps, self.run_task, self.interrupt_task], [1, 2, 1, 1, 2, 6, 2])[
            0
        ]
        before = self.find_tokens()
        step()
        if step in user_steps:  # What users overwrite themselves is not ours to keep.
            self.tokens -= before - self.find_tokens()
        return step.__name__


@pytest.mark.parametrize("seed", range(SEED_COUNT))
def test_no_byte_of_the_user_is_lost(release, newer_release, url, tmp_path, seed):
    sequence = Sequence(seed, tmp_path, [(release, "static"), (release, ""), (newer_release, ""), (url, "")])
    history = []
    for _ in range(STEP_COUNT):
        history.append(sequence.run_step())
        assert sequence.tokens - sequence.find_tokens(with_backups=True) == set(), history
    with contextlib.suppress(ForgeError):
        uninstall(sequence.root)
    assert sequence.tokens - sequence.find_tokens(with_backups=True) == set(), history
