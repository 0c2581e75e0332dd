"""Which changes to the sample recipe cause a rebuild, and which are served from the cache."""

import shutil

import pytest

from tests.support.sample import SampleProject, hash_files, read_compiled_files
from tflite_forge import pipeline, platforms
from tflite_forge.backends.base import ExecutionOptions
from tflite_forge.backends.recipe import plan as plans
from tflite_forge.backends.recipe.backend import RecipeJob
from tflite_forge.cli.outputs import UP_TO_DATE_MESSAGE
from tflite_forge.core.files import remove_tree
from tflite_forge.core.progress import Reporter
from tflite_forge.dist import outputs
from tflite_forge.recipe.load import Toolchain, load_recipe, load_toolchain
from tflite_forge.runners.unpacking import get_tools_directory_name

CORE_OBJECTS = ["core", "core_precompiled", "sum"]


@pytest.fixture(scope="module")
def built_sample(tmp_path_factory, toolchain):
    sample = SampleProject(tmp_path_factory.mktemp("built"))
    sample.run_build("build-linux")
    sample.hashes = hash_files(sample.dist / "linux-x86_64")
    return sample


def test_an_up_to_date_build_starts_no_runner(built_sample, monkeypatch):
    log = built_sample.cache.logs / "sample-linux-x86_64.log"
    log.unlink(missing_ok=True)
    monkeypatch.setenv("DOCKER_HOST", f"unix://{built_sample.directory}/no-engine")
    monkeypatch.setattr(built_sample, "runner", "container")
    assert UP_TO_DATE_MESSAGE in built_sample.run_build("build-linux").stdout
    assert not log.exists()


@pytest.mark.parametrize(
    "corrupt_output",
    [
        lambda directory: (directory / "lib" / "libsample.so").write_bytes(b"damaged"),
        lambda directory: (directory / "include" / "sample" / "core.h").unlink(),
        lambda directory: (directory / "lib" / "stray").touch(),
        lambda directory: (directory / "manifest.json").write_text("{"),
    ],
)
def test_a_corrupt_output_is_not_current(built_sample, tmp_path, corrupt_output):
    plan = plans.make_plan(
        plans.RecipeRequest(load_recipe(str(built_sample.recipe)), platforms.linux.create_target())
    )
    copy = shutil.copytree(built_sample.dist / "linux-x86_64", tmp_path / "copy")
    assert outputs.find_up_to_date_build(copy, plan.draft.fingerprint)
    corrupt_output(copy)
    assert not outputs.find_up_to_date_build(copy, plan.draft.fingerprint)


def test_a_modified_output_is_kept_and_a_deleted_one_is_rebuilt(built_sample):
    library = built_sample.dist / "linux-x86_64" / "lib" / "libsample.so"
    library.write_bytes(b"modified")
    result = built_sample.try_build("build-linux")
    assert result.returncode == 2 and "libsample.so" in result.stderr, result.stderr
    assert library.read_bytes() == b"modified"
    library.unlink()
    built_sample.run_build("build-linux")
    assert hash_files(built_sample.dist / "linux-x86_64") == built_sample.hashes


def test_a_cold_build_in_another_directory_is_byte_identical(built_sample, sample):
    sample.run_build("build-linux", "--jobs", "1")
    assert hash_files(sample.dist / "linux-x86_64") == built_sample.hashes


def test_a_new_checkout_compiles_only_the_changed_files(built_sample, sample):
    shutil.copytree(built_sample.cache.compiled, sample.cache.compiled, dirs_exist_ok=True)
    sample.append_text("src/sum.cc", "int more;\n")
    assert sample.build_and_list_compiled_files("build-linux") == ["sum"]


def test_adding_metal_compiles_only_the_delegate(sample):
    assert set(CORE_OBJECTS) < set(
        sample.build_and_list_compiled_files("build-ios", "--arch", "arm64", "--linkage", "static")
    )
    assert sample.build_and_list_compiled_files(
        "build-ios", "--arch", "arm64", "--metal", "--linkage", "static"
    ) == ["metal"]


@pytest.mark.real("caching")
def test_a_different_toolchain_causes_no_false_cache_hit(built_sample, sample, monkeypatch):
    """The command lines and the compiler binary are identical. Only the lock file differs."""
    shutil.copytree(built_sample.cache.compiled, sample.cache.compiled, dirs_exist_ok=True)
    pinned_toolchain = load_toolchain()
    modified_tools = tuple(tool for tool in pinned_toolchain.tools if tool.name != "tzdata")
    modified_toolchain = Toolchain(pinned_toolchain.directory, pinned_toolchain.file, modified_tools)
    assert get_tools_directory_name(modified_toolchain) != get_tools_directory_name(pinned_toolchain)
    monkeypatch.setattr(plans, "load_toolchain", lambda: modified_toolchain)
    monkeypatch.setenv("TFLITE_FORGE_CACHE", str(sample.cache.root))
    log = sample.directory / "actions.json"
    flags = (f"--execution_log_json_file={log}",)
    plan = plans.make_plan(
        plans.RecipeRequest(
            load_recipe(str(sample.recipe)), platforms.linux.create_target(), bazel_flags=flags
        )
    )
    try:
        pipeline.run_build_job(RecipeJob(plan, ExecutionOptions(runner="host")), sample.dist, Reporter())
    finally:
        remove_tree(sample.cache.state / "unpacked" / get_tools_directory_name(modified_toolchain))
    assert set(CORE_OBJECTS) < set(read_compiled_files(log))


def test_every_input_is_in_the_fingerprint(sample):
    def compute_fingerprint(target=None, **options):
        request = plans.RecipeRequest(
            load_recipe(str(sample.recipe)), target or platforms.ios.create_target(), **options
        )
        return plans.make_plan(request).draft.fingerprint

    assert compute_fingerprint() == compute_fingerprint()
    fingerprints = [
        compute_fingerprint(),
        compute_fingerprint(platforms.ios.create_target(min_ios="13.0")),
        compute_fingerprint(platforms.ios.create_target("fat")),
        compute_fingerprint(features=("metal",)),
        compute_fingerprint(pod_version="9"),
        compute_fingerprint(bazel_flags=("-s",)),
    ]
    sample.append_text("src/sum.h", "\n")
    fingerprints.append(compute_fingerprint())
    assert len(set(fingerprints)) == len(fingerprints)
