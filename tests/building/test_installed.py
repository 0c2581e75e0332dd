"""tflite-forge installed by pip, outside the checkout."""

import os
import shutil
import sys

import pytest

from tests.install.projects import commit_all
from tests.support.commands import CHECKOUT, copy_checkout, run_command


@pytest.mark.parametrize("package_format", ["wheel", "sdist", "git"])
def test_the_installed_package_builds_after_the_checkout_is_deleted(sample, tmp_path, package_format):
    checkout = copy_checkout(tmp_path / "checkout")
    environment = tmp_path / "env"
    if package_format == "git":
        commit_all(checkout)
        requirement = f"git+{checkout.as_uri()}"
    else:
        run_command(
            sys.executable,
            "-m",
            "hatchling",
            "build",
            "-t",
            package_format,
            "-d",
            tmp_path / "built",
            cwd=checkout,
        )
        (requirement,) = (tmp_path / "built").iterdir()
        shutil.rmtree(checkout)
    python = environment / "bin/python"
    run_command(sys.executable, "-m", "venv", "--without-pip", environment)
    run_command(
        sys.executable, "-m", "uv", "pip", "install", "--python", python, "-r", CHECKOUT / "requirements.lock"
    )
    run_command(
        python, "-m", "pip", "install", "--no-index", "--no-build-isolation", requirement, cwd=tmp_path
    )
    shutil.rmtree(checkout, ignore_errors=True)

    options = {"cwd": tmp_path, "env": os.environ | sample.env}
    location = run_command(
        python, "-c", "import tflite_forge_runtime as runtime; print(runtime.__file__)", **options
    )
    assert location.startswith(str(environment))
    program = environment / "bin/tflite-forge"
    assert "TensorFlowLiteCMetal" in run_command(program, "--dry", "build-ios", "--metal", **options)
    run_command(
        program,
        *sample.get_arguments("build-ios", "--metal", "--arch", "arm64", "--linkage", "static"),
        **options,
    )
    assert (sample.dist / "ios" / "SampleMetal_framework.zip").is_file()
    run_command(program, "wheels", "--dist", sample.dist, **options)
    assert len(list(sample.dist.glob("wheels/*-any.whl"))) == 1
    assert any(environment.glob("lib/*/site-packages/tflite_forge_data/docker/upstream/Dockerfile"))
