"""Executes the runs in job.json and writes their outcomes to results.json."""

import dataclasses
import json
import os
import sys
from pathlib import Path

from . import android, apple, linux
from .errors import LaunchError, ToolError
from .events import parse_outcome
from .launch import LOG_FILENAME, launch_app
from .protocol import APP_KEY, RESULTS_FILENAME, AppSpec, Outcome, Termination, get_run_directory
from .tools import Tools

MAX_CAUSE_LENGTH = 2000
PREPARE_FUNCTIONS = {"apple": apple.prepare_app, "bionic": android.prepare_app, "gnu": linux.prepare_app}


def execute_runs(app: AppSpec, job_directory: Path, tools: Tools) -> list[Outcome]:
    prepare_app = PREPARE_FUNCTIONS[app.toolchain_family]
    try:
        prepared_app = prepare_app(app, job_directory, tools)
    except LaunchError as error:
        cause = str(error).strip()[:MAX_CAUSE_LENGTH]
        return [Outcome(Termination.CRASHED, cause) for _ in app.runs]
    outcomes = []
    for run_index, run in enumerate(app.runs):
        print(f"forge-step: {run.title}")
        run_directory = get_run_directory(job_directory, run_index)
        exit_codes = launch_app(prepared_app.command, run, run_directory, tools)
        log = (run_directory / LOG_FILENAME).read_text("utf-8", "replace")
        outcomes.append(parse_outcome(exit_codes, log, prepared_app.symbolizer))
    return outcomes


def main() -> None:
    job_directory = Path(os.environ["FORGE_JOB"])
    state_directory = Path(os.environ["FORGE_STATE"])
    job_spec = json.loads((job_directory / "job.json").read_text(encoding="utf-8"))
    app = AppSpec.from_json(job_spec[APP_KEY])
    unpacked_directory = state_directory / "unpacked"
    tools = Tools(
        prefix=unpacked_directory / job_spec["tools"],
        sources={source["name"]: unpacked_directory / source["folder"] for source in job_spec["sources"]},
        cache_directory=state_directory / "emulator",
        arch=app.arch,
    )
    outcomes = execute_runs(app, job_directory, tools)
    encoded_outcomes = json.dumps([dataclasses.asdict(outcome) for outcome in outcomes])
    (job_directory / RESULTS_FILENAME).write_text(encoded_outcomes)


if __name__ == "__main__":
    try:
        main()
    except (ToolError, OSError) as error:
        sys.exit(f"{error}\nforge-error: The emulator cannot start on this host.")
    except KeyboardInterrupt:
        sys.exit(130)
