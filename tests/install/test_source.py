"""Where a release comes from, and what is checked on the way. Every server is the test's own."""

import hashlib
import json
import shutil
import zipfile

import pytest

from tests.install.projects import TAG, install, read_files_without_lock, write_files
from tests.release.github import MockGitHub
from tests.support.commands import run_forge
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import CORE, METAL
from tflite_forge.core.errors import ForgeError, InputError, VerificationError
from tflite_forge.release.index import FILENAME

ARCHIVE = f"{CORE}_xcframework.zip"
BINARY = f"{CORE}.xcframework/ios-arm64/{CORE}.framework/{CORE}"


@pytest.fixture(scope="module")
def published(release, tmp_path_factory):
    """The page of a release that the real `release` task put on the mock of GitHub."""
    dist = tmp_path_factory.mktemp("dist")
    shutil.copytree(release.parent / "ios-dynamic", dist / "ios-dynamic")
    with MockGitHub() as server:
        options = ["--tag", TAG, "--repo", server.repo, "--api-url", server.api_url, "--dist", dist]
        result = run_forge("release", *options, env={"GH_ENTERPRISE_TOKEN": server.token})
        assert result.returncode == 0, result.stderr
        yield server, f"{server.api_url.removesuffix('/api/v3')}/{server.repo}/releases"


@pytest.mark.parametrize("line_end", [f"tag/{TAG}", f"download/{TAG}/", f"download/{TAG}/{FILENAME}?x=1"])
def test_a_url_installs_the_same_files_as_the_build_directory(published, release, tmp_path, line_end):
    install(f"{published[1]}/{line_end}", tmp_path / "from url")
    install(release.parent / "ios-dynamic", tmp_path / "from dist")
    assert (
        read_files_without_lock(tmp_path / "from url")
        == read_files_without_lock(tmp_path / "from dist")
        != {}
    )


def test_the_task_sends_no_token(published, tmp_path):
    server, releases = published
    server.requests.clear()
    tokens = dict.fromkeys(("GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"), server.token)
    result = run_forge("install", "--release", f"{releases}/tag/{TAG}", "--into", tmp_path, env=tokens)
    assert f"pod '{CORE}', :path => '{tmp_path}'" in result.stdout, result.stderr
    assert server.requests
    assert not any("Authorization" in request.headers for request in server.requests)
    spec = evaluate_podspec(tmp_path / f"{CORE}.podspec")
    assert all((tmp_path / subspec["vendored_frameworks"][0]).is_dir() for subspec in spec["subspecs"])


def test_an_address_that_is_no_release_is_explained(published, tmp_path):
    with pytest.raises(InputError, match=r"404(.|\n)*/releases/tag/TAG"):
        install(f"{published[1]}/tag/v0", tmp_path)
    with pytest.raises(InputError, match="never sent") as caught:
        install(published[1].replace("//", "//me:secret@"), tmp_path)
    assert "secret" not in str(caught.value)


def test_plain_http_is_refused_before_any_request(published, tmp_path, monkeypatch):
    server, releases = published
    server.requests.clear()
    monkeypatch.setattr("tflite_forge.install.source.is_loopback", lambda url: False)
    with pytest.raises(InputError, match="not encrypted"):
        install(f"{releases}/tag/{TAG}", tmp_path)
    assert server.requests == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--into", "."], "--release is missing"),
        (["--release", "nowhere", "--into", "."], "neither a URL nor"),
    ],
)
def test_bad_arguments(tmp_path, arguments, message):
    result = run_forge("install", *arguments, cwd=tmp_path)
    assert (result.returncode, message in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def repack(directory, files, in_manifest=True):
    """Change the static core's zip, and the hashes that vouch for it, as a faulty publisher would."""
    with zipfile.ZipFile(directory / ARCHIVE) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()} | files
    with zipfile.ZipFile(directory / ARCHIVE, "w") as archive:
        for name, content in entries.items():
            archive.writestr(name, content)

    def describe_content(content):
        return {"sha256": hashlib.sha256(content).hexdigest(), "size": len(content)}

    index, archive_entry = (
        json.loads((directory / FILENAME).read_text()),
        describe_content((directory / ARCHIVE).read_bytes()),
    )
    next(asset for asset in index["assets"] if asset["name"] == ARCHIVE).update(archive_entry)
    listed = {name: describe_content(content) for name, content in files.items() if in_manifest}
    index["targets"]["ios"]["files"] |= {ARCHIVE: archive_entry, **listed}
    (directory / FILENAME).write_text(json.dumps(index))


def remove_symbol(directory):
    binary = zipfile.Path(directory / ARCHIVE, BINARY).read_bytes()
    repack(directory, {BINARY: binary.replace(b"_TfLiteModelCreate\0", b"_TfLiteModelCreatX\0")})


def remove_symbol_and_export(directory):
    remove_symbol(directory)
    text = (directory / FILENAME).read_text()
    (directory / FILENAME).write_text(text.replace('"TfLiteModelCreate", ', ""))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda directory: (directory / f"{METAL}_xcframework.zip").write_text("Not Found"), "has SHA-256"),
        (lambda directory: (directory / ARCHIVE).unlink(), "is missing"),
        (lambda directory: repack(directory, {"../../outside": b"x"}, False), "outside the output directory"),
        (lambda directory: repack(directory, {f"{CORE}.xcframework/extra": b"x"}, False), "disagree.*extra"),
        (lambda directory: repack(directory, {BINARY: b"x"}, False), "disagree"),
        (remove_symbol, "does not export TfLiteModelCreate"),
        (remove_symbol_and_export, "TfLiteModelCreate, which apps call"),
    ],
)
def test_a_damaged_release_changes_nothing(release, tmp_path, damage, message):
    damage(shutil.copytree(release, tmp_path / "release"))
    project = write_files(tmp_path / "project", {f"{CORE}.podspec": "mine"})
    with pytest.raises((InputError, VerificationError), match=message):
        install(tmp_path / "release", project, linkage="static")
    assert [path.read_text() for path in project.iterdir()] == ["mine"]


def test_a_directory_with_a_podfile_is_checked_too(release, tmp_path):
    write_files(tmp_path, {"ios/Podfile": "$EnableCoreMLDelegate=true\nplatform :ios, '11.0'\n"})
    with pytest.raises(ForgeError, match=r"(?s)iOS 11\.0.*coreml-missing"):
        install(release, tmp_path)


def test_a_linkage_that_is_absent_is_refused(core_only_build, tmp_path):
    with pytest.raises(InputError, match="--linkage is dynamic"):
        install(core_only_build, tmp_path, linkage="dynamic")
