"""Adding one script phase to the app in an Xcode project, as Xcode would write it, and removing it."""

import json
import re
from pathlib import Path

from tflite_forge.core.errors import InputError
from tflite_forge.projects.formats import pbxproj
from tflite_forge.projects.formats.text import match_line_endings

PHASE_ID = "7F117EF0C6E0000000000001"
PHASE_NAME = "Copy TensorFlow Lite"
_REFERENCE = f"{PHASE_ID} /* {PHASE_NAME} */"


def add_phase(path: Path, source: str, script: str, output_path: str) -> str:
    """Return `source` with a last phase that runs `script` in every build."""
    source = remove_phase(source)
    app_id = pbxproj.find_application_id(path, source)
    phase_list = re.search(
        rf"(?ms)^[ \t]*{re.escape(app_id)}\b[^\n]*= \{{.*?buildPhases = \(.*?^(?=[ \t]*\);)", source
    )
    section = re.search(r"(?m)^(?=/\* End PBXShellScriptBuildPhase section)", source)
    section = section or re.search(r"\bobjects = \{\s*?\n", source)
    if app_id and phase_list and section:
        insertions = {
            phase_list.end(): f"\t\t\t\t{_REFERENCE},\n",
            section.end(): _format_phase(script, output_path),
        }
        for index, lines in sorted(insertions.items(), reverse=True):
            source = source[:index] + match_line_endings(source, lines) + source[index:]
        if PHASE_ID in pbxproj.read_objects(path, source)[app_id].get("buildPhases", ()):
            return source
    raise InputError(
        f"{path} has no app target, or is not laid out as Xcode writes it.",
        "Open it in Xcode, change any setting so that it is saved, and change that setting back.",
    )


def remove_phase(source: str) -> str:
    return re.sub(rf"(?ms)^[ \t]*{PHASE_ID}\b[^\n,{{]*(,|\{{.*?^[ \t]*\}};)[ \t]*\r?\n", "", source)


def _format_phase(script: str, output_path: str) -> str:
    settings = [
        "isa = PBXShellScriptBuildPhase;",
        "alwaysOutOfDate = 1;",
        "buildActionMask = 2147483647;",
        *("files = (", ");", "inputPaths = (", ");"),
        f'name = "{PHASE_NAME}";',
        *("outputPaths = (", f"\t{json.dumps(output_path)},", ");"),
        "runOnlyForDeploymentPostprocessing = 0;",
        "shellPath = /bin/sh;",
        f"shellScript = {json.dumps(script)};",
    ]
    body = "".join(f"\t\t\t{line}\n" for line in settings)
    return f"\t\t{_REFERENCE} = {{\n{body}\t\t}};\n"
