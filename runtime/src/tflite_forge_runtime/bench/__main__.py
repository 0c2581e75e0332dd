"""The benchmark's command line, for machines that have only this package."""

from __future__ import annotations

import argparse
import signal
import sys

from tflite_forge_runtime.bench.options import OPTIONS
from tflite_forge_runtime.bench.runner import run_benchmark
from tflite_forge_runtime.bench.settings import parse_settings
from tflite_forge_runtime.bench.summary import format_report
from tflite_forge_runtime.errors import TFLiteError

EXIT_INVALID_INPUT = 2
EXIT_INTERRUPTED = 130


def _create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m tflite_forge_runtime.bench",
        description="Run a model on each backend, and report whether a delegate is faster than the CPU.",
    )
    for name, option in OPTIONS.items():
        if name == "json":
            parser.add_argument("--json", action="store_true", help=option.help)
        elif name == "option":
            parser.add_argument("--option", action="append", default=[], help=f"{option.help} Repeatable.")
        else:
            help_text = f"{option.help} Default: {option.default}." if option.default else option.help
            parser.add_argument(f"--{name}", required=name == "model", default=option.default, help=help_text)
    return parser


def _print_progress(step: str) -> None:
    if sys.stderr.isatty():
        print(f"{step} ...", file=sys.stderr)


def main() -> int:
    arguments = vars(_create_parser().parse_args())
    as_json = arguments.pop("json")
    delegate_options = arguments.pop("option")
    # SIGTERM raises KeyboardInterrupt, so that a running worker process is killed too.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        report = run_benchmark(parse_settings(arguments, delegate_options), _print_progress)
    except (TFLiteError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return EXIT_INVALID_INPUT
    except KeyboardInterrupt:
        return EXIT_INTERRUPTED
    print(report.to_json() if as_json else format_report(report))
    return report.exit_code


if __name__ == "__main__":
    sys.exit(main())
