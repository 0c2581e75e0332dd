"""The manual and the scheduled workflow, checked against the product."""

import json
import re
import shlex

import pytest
from ruamel.yaml import YAML

from tests.cli import reference
from tests.cli.samples import PAGES
from tests.install.projects import create_flutter_app
from tests.support.commands import CHECKOUT, run_forge
from tflite_forge.cli import create_task_collection, develop
from tflite_forge.cli.program import ForgeProgram


def extract_commands(page):
    """Return the arguments of each `./inv` command in the page's `sh` blocks and samples, in order."""
    text = page.read_text(encoding="utf-8")
    blocks = re.findall(r"(?ms)^(?:```sh|<!-- sample: \w+ -->\n```console)\n(.*?)^```", text)
    lines = re.findall(r"(?m)^(?:\$ )?\./inv (.*?)(?: &&.*)?$", "".join(blocks))
    return [shlex.split(line, comments=True) for line in lines]


def list_anchors(text):
    headings = re.findall(r"(?m)^#+ (.*)", text)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def test_task_reference_is_current():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.render_page()


def test_every_command_in_the_manual_parses():
    commands = [arguments for page in PAGES for arguments in extract_commands(page)]
    assert len(commands) > 30
    for arguments in commands:
        program = ForgeProgram(namespace=create_task_collection(develop))
        program.create_config()
        program.parse_core(["./inv", *arguments])
        program.parse_collection()
        program.parse_tasks()
        assert len(program.tasks) == 1, arguments


def test_every_link_resolves_to_a_page_and_a_heading():
    for page in PAGES:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
            target_text = (page.parent / (file or page.name)).read_text(encoding="utf-8")
            assert not anchor or anchor in list_anchors(target_text), (page, anchor)


@pytest.mark.parametrize(
    "name", ["manifest", "release-manifest", "audit", "diagnose", "symbols", "emulate", "bench"]
)
def test_format_reference_has_every_top_level_key(name):
    page_name = "formats.md" if name.endswith("manifest") else "reports.md"
    text = (CHECKOUT / "docs/reference" / page_name).read_text(encoding="utf-8")
    golden_files = list((CHECKOUT / "tests/golden").glob(f"*/{name}.json"))
    assert golden_files
    for golden_file in golden_files:
        assert [key for key in json.loads(golden_file.read_bytes()) if f"`{key}`" not in text] == []


def test_scheduled_workflow_runs_every_test_area():
    marked_areas = set()
    for test_file in (CHECKOUT / "tests").rglob("*.py"):
        source = test_file.read_text(encoding="utf-8")
        marked_areas.update(re.findall(r'mark\.(?:real|full)\(\s*"([^"]+)"', source))
    workflow = YAML(typ="safe").load(CHECKOUT / ".github/workflows/full.yml")
    job = workflow["jobs"]["test"]
    assert "schedule" in workflow["on"]
    assert job["strategy"]["matrix"]["area"] == sorted(marked_areas)
    assert job["steps"][-1]["run"] == '.ci/run --full --area "$AREA"'


@pytest.mark.real("ios")
def test_tutorial_goes_from_a_diagnosed_error_to_a_verified_plugin(tmp_path):
    app_directory, _ = create_flutter_app(tmp_path)
    app_directory.rename(tmp_path / "my_app")
    (tmp_path / "clone").mkdir()
    diagnose_arguments, *commands = extract_commands(CHECKOUT / "docs/tutorial.md")

    result = run_forge(*diagnose_arguments, cwd=tmp_path / "clone")
    assert result.returncode == 1 and "[metal-missing]" in result.stdout, result.stdout + result.stderr

    for arguments in commands:
        result = run_forge(*arguments, cwd=tmp_path / "clone")
        assert result.returncode == 0, result.stdout + result.stderr

    report = json.loads(run_forge(*commands[-1], "--json", cwd=tmp_path / "clone").stdout)
    assert report["ok"]
    exports = {
        (symbol, slice_["path"].rpartition("/")[2])
        for slice_ in report["slices"]
        for symbol, status in slice_["symbols"].items()
        if status == "exported"
    }
    assert ("TFLGpuDelegateCreate", "TensorFlowLiteCMetal") in exports
    assert ("TfLiteInterpreterCreate", "TensorFlowLiteC") in exports


@pytest.mark.full("ios")
def test_first_readme_commands_succeed_in_order(tmp_path):
    for arguments in extract_commands(CHECKOUT / "README.md")[:3]:
        result = run_forge(*arguments, cwd=tmp_path)
        assert result.returncode == 0, result.stdout + result.stderr
    assert (tmp_path / "dist/release/Package.swift").is_file()
