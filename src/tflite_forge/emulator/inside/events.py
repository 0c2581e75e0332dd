"""The records that the app, the shims and the GPU process write to the log, and the outcome they imply.

A record is a line of the form `emulator: KIND PAYLOAD`. Every other line is ordinary output.
"""

import signal
from collections import Counter, defaultdict
from enum import StrEnum

from .launch import ExitCodes, Symbolizer
from .protocol import Outcome, Termination

EVENT_PREFIX = "emulator: "
SHADER_FAULT_SIGNALS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL)
MAX_QUOTED_LINE_COUNT = 5


class Event(StrEnum):
    """The KIND of a record. The sources in native/ and bionic/ use the same values."""

    INTERPRETER_CREATED = "loaded"
    INFERENCE_COMPLETED = "ran"
    FINISHED = "finished"
    API_ERROR = "refused"
    DELEGATED_PARTITION = "took"
    """The payload is the number of operators in the partition."""
    UNDELEGATED_OPERATOR = "left"
    """The payload is the operator's builtin code."""
    LEAK = "leak"
    """The payload is the object's class."""
    SHADER_DISPATCH = "shader"
    """The payload is the shader's ID."""
    UNKNOWN_SELECTOR = "selector"
    """The payload is the selector, the hexadecimal address of the class, and the name of the class."""
    SIGNAL = "signal"
    """The payload is the signal number and the hexadecimal fault address."""
    STACK_FRAME = "frame"
    """The payload is a hexadecimal code address."""
    EMULATOR_ERROR = "broken"
    UNSUPPORTED_FEATURE = "limit"
    FAULT = "fault"
    INVALID_MODEL = "invalid"


FATAL_EVENTS = {
    Event.EMULATOR_ERROR: Termination.BROKEN,
    Event.UNSUPPORTED_FEATURE: Termination.LIMIT,
    Event.FAULT: Termination.CRASHED,
    Event.INVALID_MODEL: Termination.REFUSED,
}
"""The events whose payload is the cause of the termination, in order of precedence."""

type Payloads = defaultdict[str, list[str]]


def emit_event(event: Event, payload: object) -> None:
    print(f"{EVENT_PREFIX}{event} {payload}", flush=True)


def parse_outcome(exit_codes: ExitCodes, log: str, symbolizer: Symbolizer) -> Outcome:
    payloads: Payloads = defaultdict(list)
    output_lines = []
    for line in log.splitlines():
        if line.startswith(EVENT_PREFIX):
            kind, _, payload = line.removeprefix(EVENT_PREFIX).partition(" ")
            payloads[kind].append(payload)
        else:
            output_lines.append(line)
    termination, cause = _classify_termination(exit_codes, payloads, output_lines, symbolizer)
    frame_addresses = [int(address, 16) for address in payloads[Event.STACK_FRAME]]
    return Outcome(
        termination,
        cause,
        backtrace=symbolizer.format_backtrace(frame_addresses),
        delegated_count=sum(map(int, payloads[Event.DELEGATED_PARTITION])),
        undelegated_opcodes=list(map(int, payloads[Event.UNDELEGATED_OPERATOR])),
        leaks=dict(Counter(payloads[Event.LEAK])),
        log=[line for line in output_lines if line],
        was_loaded=bool(payloads[Event.INTERPRETER_CREATED]),
        step_count=len(payloads[Event.INFERENCE_COMPLETED]),
    )


def _classify_termination(
    exit_codes: ExitCodes, payloads: Payloads, output_lines: list[str], symbolizer: Symbolizer
) -> tuple[Termination, str]:
    """Return the termination and its cause."""
    for event, termination in FATAL_EVENTS.items():
        if payloads[event]:
            return termination, payloads[event][0]
    if -exit_codes.gpu in SHADER_FAULT_SIGNALS:
        shader_id = payloads[Event.SHADER_DISPATCH][-1]
        return Termination.CRASHED, f"Shader {shader_id} reached outside what was bound to it."
    if payloads[Event.UNKNOWN_SELECTOR]:
        return _classify_unknown_selector(payloads[Event.UNKNOWN_SELECTOR][0], symbolizer)
    if payloads[Event.SIGNAL]:
        return _classify_signal(payloads[Event.SIGNAL][0], symbolizer)
    if exit_codes.app is None:
        return Termination.HUNG, ""
    if exit_codes.app == 0 and payloads[Event.FINISHED]:
        return Termination.FINISHED, ""
    if exit_codes.app == 0 and payloads[Event.API_ERROR]:
        return Termination.REFUSED, ""
    heading = f"the app exited with code {exit_codes.app}"
    return Termination.BROKEN, "\n".join([heading, *output_lines[-MAX_QUOTED_LINE_COUNT:]])


def _classify_unknown_selector(payload: str, symbolizer: Symbolizer) -> tuple[Termination, str]:
    selector, class_address, class_name = payload.split()
    if symbolizer.is_in_shim(int(class_address, 16)):
        return Termination.LIMIT, f"the selector {selector} of {class_name}"
    return Termination.CRASHED, f"The selector {selector} was sent to {class_name}, which has no such method."


def _classify_signal(payload: str, symbolizer: Symbolizer) -> tuple[Termination, str]:
    signal_number, fault_address = payload.split()
    if import_name := symbolizer.find_unimplemented_import(int(fault_address, 16)):
        return Termination.LIMIT, f"the import {import_name}"
    if int(signal_number) == signal.SIGILL:
        return Termination.CRASHED, "It used an instruction that this chip does not have, or a trap."
    return Termination.CRASHED, f"{signal.strsignal(int(signal_number))} at address 0x{fault_address}."
