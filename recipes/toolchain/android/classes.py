"""Compile Java for Android, reproducibly: classes.py JAVAC OUT.jar SOURCE...

A source under a directory named `stubs` is used only to compile the others, and is excluded from the jar.
"""

import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path


def main(javac: str, jar: str, *sources: str) -> None:
    stub_directories = sorted(
        {"".join(name.partition("/stubs/")[:2]) for name in sources if "/stubs/" in name}
    )
    options = ["--release", "8", "-encoding", "UTF-8", "-Xlint:none", "-nowarn", "-implicit:none"]
    compiled_sources = sorted(name for name in sources if "/stubs/" not in name)
    with tempfile.TemporaryDirectory() as class_directory, zipfile.ZipFile(jar, "w") as archive:
        subprocess.run(
            [
                javac,
                *options,
                "-sourcepath",
                ":".join(stub_directories),
                "-d",
                class_directory,
                *compiled_sources,
            ],
            check=True,
        )
        for file in sorted(Path(class_directory).rglob("*.class")):
            archive.writestr(zipfile.ZipInfo(file.relative_to(class_directory).as_posix()), file.read_bytes())


if __name__ == "__main__":
    main(*sys.argv[1:])
