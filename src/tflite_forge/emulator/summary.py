"""The sentences that summarize results. They are the `verdict` of the JSON report."""

from collections.abc import Sequence

from tflite_forge.emulator.backends import BACKENDS, METAL_FP16
from tflite_forge.emulator.comparison import Result, RunStatus
from tflite_forge.platforms.delegates import METAL

FAILURE_TEMPLATES = {
    RunStatus.WRONG: "On {backend}, the model gives wrong numbers. {cause}",
    RunStatus.LEAKED: "On {backend}, the numbers are right, but memory leaks. {cause}",
    RunStatus.REFUSED: "On {backend}, the model is refused. {cause}",
    RunStatus.CRASHED: "On {backend}, the app crashes. {cause}",
    RunStatus.HUNG: "On {backend}, the app hangs. {cause}",
    RunStatus.LIMIT: "On {backend}, nothing is proved either way. The emulator lacks {cause}.",
}


def format_result(result: Result) -> str:
    title = BACKENDS[result.backend].title
    if result.status is not RunStatus.OK:
        return FAILURE_TEMPLATES[result.status].format(backend=title, cause=result.cause).strip()
    if result.delegated_ops == 0:
        return f"{title} takes none of the operators, so it is of no use to this model."
    if result.left_ops:
        undelegated_count = sum(result.left_ops.values())
        return f"The model works on {title}, which leaves {undelegated_count} of its operators to the CPU."
    return f"The model works on {title}."


def format_summary(results: Sequence[Result]) -> list[str]:
    lines = [format_result(result) for result in results]
    wrong_backends = {result.backend for result in results if result.status is RunStatus.WRONG}
    if METAL_FP16 in wrong_backends and METAL.name not in wrong_backends:
        lines.append("Leave allow_precision_loss off for this model.")
    return lines
