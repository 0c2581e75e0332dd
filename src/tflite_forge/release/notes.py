"""The release notes, which list the contents of a release and its installation instructions."""

import re
from collections.abc import Sequence

from tflite_forge.core.templating import render_template
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.release.builds import list_ios_builds
from tflite_forge.release.staging_area import StagingArea

FILENAME = "RELEASE_NOTES.md"


def render_release_notes(staging_area: StagingArea, builds: Sequence[BuildOutput]) -> str:
    return render_template(
        "release/notes.md.j2",
        staging_area=staging_area,
        builds=builds,
        ios_builds=list_ios_builds(builds),
        non_ios_builds=[build for build in builds if not build.has_frameworks],
        escape_markdown=_escape_markdown,
        format_slices=_format_slices,
    )


def _format_slices(build: BuildOutput) -> str:
    """Return the slices of `build` as a comma-separated list, with each minimum OS version in parentheses."""
    version_prefix = "glibc " if build.platform.min_os_label == "glibc" else ""
    labels = []
    for slice_ in build.slices:
        label = _escape_markdown(slice_.name)
        if slice_.min_os:
            label += f" ({version_prefix}{_escape_markdown(slice_.min_os)})"
        labels.append(label)
    return ", ".join(labels)


def _escape_markdown(text: str) -> str:
    """Collapse `text`, which comes from a manifest, to one line, and escape its Markdown and HTML syntax."""
    single_line = " ".join(text.split())
    return re.sub(r"[\\`*\[\]<>|&~]", r"\\\g<0>", single_line)
