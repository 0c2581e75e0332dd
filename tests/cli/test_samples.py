"""The manual's sample output, compared with what the commands print."""

import re

import pytest

from tests.cli import samples
from tests.support.fixtures import IOS_ARM64_BUILD, LINUX_BUILD
from tests.support.stub_releases import get_shared_factory

ALL_SAMPLES = [sample for page in samples.PAGES for sample in samples.find_samples(page)]
STUB_SAMPLES = [sample for sample in ALL_SAMPLES if sample["scenario"] != samples.MEASURED]


def get_task_name(sample):
    return sample["command"].split()[0]


def get_sample(task_name):
    return next(sample for sample in ALL_SAMPLES if get_task_name(sample) == task_name)


@pytest.fixture(scope="module")
def stub_clone(toolchain, tmp_path_factory):
    stub_factory = get_shared_factory(toolchain, tmp_path_factory.getbasetemp())
    return samples.create_stub_clone(stub_factory, tmp_path_factory.mktemp("clone"))


def test_every_main_command_has_sample_output():
    task_names = {get_task_name(sample) for sample in ALL_SAMPLES if sample["output"]}
    assert task_names >= {"diagnose", "install", "uninstall", "verify-symbols", "audit", "release"}
    assert task_names >= {"emulate", "bench"}
    assert {sample["scenario"] for sample in STUB_SAMPLES} == {"app", "installed"}


@pytest.mark.parametrize("sample", STUB_SAMPLES, ids=get_task_name)
def test_sample_output_is_current(sample, stub_clone):
    actual_output = samples.render_stub_sample(sample, stub_clone)
    assert sample["output"] == actual_output, "Run `python -m tests.cli.samples` to regenerate the samples."


@pytest.mark.real("emulator")
def test_emulate_sample_has_current_backends_and_statuses(build):
    sample = get_sample("emulate")
    actual_output = samples.render_measured_sample(sample, build(*IOS_ARM64_BUILD))
    status_pattern = re.compile(r"(?m)^ +(cpu|metal\S*|coreml) +(\w+)")
    assert status_pattern.findall(actual_output) == status_pattern.findall(sample["output"]) != []


@pytest.mark.real("linux")
def test_bench_sample_has_current_row_labels(build):
    sample = get_sample("bench")
    actual_output = samples.render_measured_sample(sample, build(*LINUX_BUILD))
    label_pattern = re.compile(r"(?m)^\W*([A-Z][\w ]*?\w)(?: {2,}| *│)")
    assert label_pattern.findall(actual_output) == label_pattern.findall(sample["output"]) != []
