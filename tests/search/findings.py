"""Judging executions by the oracle's bounds."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from tests.executed.reference import run_litert
from tests.search.cases import Expectation, generate_case

POISON_BYTES = (0x01, 0xBC)
"""glibc fills new memory with the complement: as floats, about -1.7e38 and 195."""
BATCH_SIZE = 100
DOCUMENTED_LIMITS = "|".join(
    [
        "only supports static-sized tensors",
        "can broadcast over at most",
        "Only 1D, 2D, 3D and 4D tensors supported for int16",
        "FLOAT16 is unsupported|Mul only supports",  # XNNPACK alone has these, up to rank 6.
    ]
)
OPENGL_LIMITS = "|".join(
    [
        DOCUMENTED_LIMITS,
        "No shader implementation for",
        "Batch size (mismatch|!= 1)",
        "New object definition is not supported",  # It has only float tensors.
        "Mean calculation is supported only",
        "Downsampling is currently not supported",
        "Couldn't read scalar of const vector|Shapes are not equal|Second runtime tensor dimension",
        "does not support more than 1 runtime tensor",
    ]
)
"""The delegate chooses its operators for OpenCL, so on OpenGL it refuses a model that has any other."""


@dataclass
class SearchReport:
    counts: Counter = field(default_factory=Counter)
    findings: dict = field(default_factory=dict)
    """By seed: what is wrong, and the graph."""

    def format_findings(self, limit=5):
        return "\n\n".join([f"{dict(self.counts)}", *list(self.findings.values())[:limit]])


def compare_output(actual, bounds):
    """Return why `actual` is not within `bounds`, or an empty string."""
    if actual.shape != bounds.shape:
        return f"has shape {actual.shape}, expected {bounds.shape}"
    is_inside = (bounds.low <= actual) & (actual <= bounds.high)
    if is_inside.all():
        return ""
    index = tuple(np.argwhere(~is_inside)[0].tolist())
    return (
        f"has {np.count_nonzero(~is_inside)} of {actual.size} values out of bounds: "
        f"{actual[index]} at {index}, expected {bounds.low[index]:.7g} to {bounds.high[index]:.7g}"
    )


def find_fault(case, execution):
    """Return what is wrong with one execution, or an empty string. A clean refusal is not a fault here."""
    if execution.failure:
        return execution.failure[:3000]
    for index, (inference, outputs) in enumerate(zip(case.inferences, execution.outputs, strict=False)):
        shapes = [array.shape for array in inference.inputs]
        location = f"inference {index}, with inputs {shapes},"
        if outputs is None:
            has_first_shapes = shapes == [array.shape for array in case.inferences[0].inputs]
            if has_first_shapes and execution.outputs[0] is not None:
                return f"{location} was refused, although the same shapes ran before"
        elif inference.expected is Expectation.REFUSAL:
            return f"{location} ran, although its shapes are invalid"
        elif inference.expected is not Expectation.ANYTHING:
            for output_index, pair in enumerate(zip(outputs, inference.expected, strict=True)):
                if difference := compare_output(*pair):
                    return f"{location} output {output_index} {difference}"
    return ""


def find_nondeterminism(case, first, second):
    for index, (inference, *results) in enumerate(
        zip(case.inferences, first.outputs, second.outputs, strict=False)
    ):
        contents = [outputs and [array.tobytes() for array in outputs] for outputs in results]
        if inference.expected is not Expectation.ANYTHING and contents[0] != contents[1]:
            return f"inference {index} gives other outputs when the heap has other contents"
    return ""


def is_refused(execution):
    return not execution.failure and (not execution.outputs or execution.outputs[0] is None)


def is_acceptable_refusal(case, log, limits):
    """Return whether the log names a documented limit, or LiteRT's builtin kernels also reject the model."""
    if re.search(limits, log):
        return True
    return (
        run_litert(case.model, case.inferences[0].inputs, "BUILTIN_WITHOUT_DEFAULT_DELEGATES").status != "ran"
    )


def search_backend(backend, profile, seeds, limits=DOCUMENTED_LIMITS):
    """Load each case twice, with a different pattern in the heap."""
    report = SearchReport()
    for batch in itertools.batched(seeds, BATCH_SIZE, strict=False):
        cases = [generate_case(profile, seed) for seed in batch]
        loads = [backend.execute_cases(cases, byte) for byte in POISON_BYTES]
        for seed, case, first, second in zip(batch, cases, *loads, strict=True):
            fault = (
                find_fault(case, first)
                or find_fault(case, second)
                or find_nondeterminism(case, first, second)
            )
            if not fault and is_refused(first) and not is_acceptable_refusal(case, first.log, limits):
                fault = f"the model was refused: {first.log[-600:]}"
            report.counts.update(
                graphs=1,
                refused=is_refused(first),
                delegated=first.delegated_count > 0,
                inferences=sum(outputs is not None for outputs in first.outputs),
                findings=bool(fault),
            )
            if fault:
                report.findings[seed] = f"{case.describe_graph()}\n{fault}"
    return report
