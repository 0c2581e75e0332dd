"""The `bench` task, which compares delegates with the CPU on this machine."""

from pathlib import Path

from invoke.context import Context
from invoke.exceptions import Exit

from tflite_forge.cli.common import DIST_HELP, forge_task, is_dry
from tflite_forge.core.errors import InputError
from tflite_forge_runtime.bench.options import OPTIONS

_DIST_DEFAULT_HELP = "Default: this machine's build in --dist."


@forge_task(
    "Run",
    positional="--model",
    help={name: declaration.help for name, declaration in OPTIONS.items()}
    | {
        "library": f"{OPTIONS['library'].help} {_DIST_DEFAULT_HELP}",
        "armnn": f"{OPTIONS['armnn'].help} {_DIST_DEFAULT_HELP}",
        "dist": DIST_HELP,
        "html": "Write the report as an HTML page with charts, to this file or else to standard output.",
    },
    iterable=["option"],
)
def bench(
    context: Context,
    model: str = "",
    backends: str = OPTIONS["backends"].default,
    library: str = "",
    armnn: str = "",
    dist: str = "dist",
    option: list[str] | None = None,
    input: str = "",
    signature: str = "",
    threads: str = OPTIONS["threads"].default,
    runs: str = OPTIONS["runs"].default,
    timeout: str = OPTIONS["timeout"].default,
    tolerance: str = OPTIONS["tolerance"].default,
    json: bool = False,
    html: str | bool = "",
) -> None:
    """Run a model on each backend, and report whether a delegate is faster than the CPU."""
    from tflite_forge.cli.bench import output
    from tflite_forge.cli.bench.arguments import resolve_settings, translate_runtime_errors
    from tflite_forge_runtime.bench.runner import run_benchmark

    should_print_html = html is True  # Invoke passes True if the flag has no value.
    if json and should_print_html:
        raise InputError(
            "--json and --html cannot both write to standard output.", "Pass a filename: --html report.html."
        )
    html_path = output.validate_html_path(html) if html and isinstance(html, str) else None
    option_values = {
        "model": model,
        "backends": backends,
        "library": library,
        "armnn": armnn,
        "input": input,
        "signature": signature,
        "threads": threads,
        "runs": runs,
        "timeout": timeout,
        "tolerance": tolerance,
    }
    settings = resolve_settings(option_values, option or [], Path(dist).expanduser())
    if is_dry(context):
        print(f"Would measure {model} on {', '.join(settings.backends)}.")
        return
    with translate_runtime_errors(), output.show_spinner() as report_progress:
        report = run_benchmark(settings, report_progress)
    if json:
        print(report.to_json())
    elif should_print_html:
        output.print_html(report)
    else:
        output.print_table(report)
    if html_path:
        output.write_html(report, html_path)
    if report.exit_code:
        raise Exit(code=report.exit_code)


bench.optional = ("html",)
