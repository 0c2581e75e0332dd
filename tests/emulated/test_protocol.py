"""The data that the host and `inside/` exchange, and the outcome that is parsed from an app's log."""

import dataclasses
import json
import signal

import msgspec
import pytest

from tflite_forge.emulator.inside.events import parse_outcome
from tflite_forge.emulator.inside.launch import ExitCodes
from tflite_forge.emulator.inside.linux import NullSymbolizer
from tflite_forge.emulator.inside.protocol import AppSpec, Outcome, RunSpec, Termination


def create_log(*records):
    return "".join(f"emulator: {record}\n" for record in records)


def test_app_spec_round_trips_through_json():
    run = RunSpec(title="title", arguments=["a"], environment={"A": "1"}, uses_gpu=True, timeout_seconds=3)
    app = AppSpec(
        library_names=["core"],
        kept_symbols=["Symbol"],
        toolchain_family="apple",
        platform="ios",
        arch="arm64",
        qemu_cpu="max",
        min_os="12.0",
        unavailable_imports=["_aligned_alloc"],
        graphics_stubs=[],
        runs=[run],
    )
    assert AppSpec.from_json(json.loads(json.dumps(dataclasses.asdict(app)))) == app


def test_parsed_outcome_round_trips_through_json():
    records = create_log("took 2", "left 9", "took 3", "loaded", "ran", "leak A", "leak A", "finished")
    outcome = parse_outcome(ExitCodes(0), f"a message\n\n{records}", NullSymbolizer())
    decoded = msgspec.json.decode(json.dumps(dataclasses.asdict(outcome)), type=Outcome)
    assert decoded.termination is Termination.FINISHED
    assert decoded.delegated_count == 5
    assert decoded.undelegated_opcodes == [9]
    assert decoded.leaks == {"A": 2}
    assert decoded.log == ["a message"]
    assert decoded.was_loaded
    assert decoded.step_count == 1


@pytest.mark.parametrize(
    ("exit_codes", "records", "expected_termination"),
    [
        (ExitCodes(0), ["refused"], Termination.REFUSED),
        (ExitCodes(1), ["invalid cause"], Termination.REFUSED),
        (ExitCodes(1), ["fault cause"], Termination.CRASHED),
        (ExitCodes(1), ["signal 11 0"], Termination.CRASHED),
        (ExitCodes(1, gpu=-signal.SIGSEGV), ["shader 0"], Termination.CRASHED),
        (ExitCodes(1), ["fault cause", "limit cause"], Termination.LIMIT),
        (ExitCodes(None), ["loaded"], Termination.HUNG),
        (ExitCodes(1), ["finished"], Termination.BROKEN),
        (ExitCodes(0), [], Termination.BROKEN),
    ],
)
def test_termination_follows_from_exit_codes_and_records(exit_codes, records, expected_termination):
    assert (
        parse_outcome(exit_codes, create_log(*records), NullSymbolizer()).termination is expected_termination
    )
