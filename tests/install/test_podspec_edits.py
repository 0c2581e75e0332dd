"""A plugin's podspec after `install`, against what real Ruby made of it before."""

import random

import pytest

from tests.install.projects import (
    CURRENT_PLUGIN,
    PODSPEC,
    create_flutter_app,
    format_xcode_project,
    install,
    read_files,
    write_files,
)
from tests.support.ruby import evaluate_podspec, evaluate_podspecs
from tests.support.stub_releases import CORE, METAL
from tflite_forge.core.errors import InputError
from tflite_forge.dist import manifest as manifests
from tflite_forge.install.integrations.cocoapods import PodspecEditor
from tflite_forge.package import podspec

BUNDLES = [f"{CORE}.xcframework", f"{METAL}.xcframework"]
HELPER = """def install_modules_dependencies(spec)
  spec.dependency 'React-Core'
  spec.pod_target_xcconfig = { 'CLANG_CXX_LANGUAGE_STANDARD' => 'c++20' }
end
"""
STATEMENT_VARIANTS = {
    "summary": ["s.summary = %q{It's}", 's.summary = "a \\"#{1 + 1}\\" # b"', "s.summary = ?' + 'é'"],
    "description": [
        "s.description = <<-desc\n  It's s.dependency 'X'\nend\n  desc",
        "s.description = <<~'A' + <<~B\n  it's\nA\n  \"\nB",
    ],
    "noise": [
        "quoted = /['\"]/",
        "\n=begin\nit's\n=end\n",
        "# it's the end",
        "half = 4 / 2 # / '",
        "%w[' \"].size",
    ],
    "sources": ["s.source_files = 'Classes/**/*', \"Zoë/*\"", "s.ios.source_files = %w[a b]"],
    "dependencies": [
        "%w[A B].each { |name| s.dependency name }",
        "%w[A B].each do |name|\n s.dependency \"#{name}/Core\", '~> 1.0'\nend",
        "s.dependency 'A' unless ENV['NO_A']",
        "if ENV['NO_A']\n s.dependency 'B'\nelse\n s.dependency('A', '1')\nend",
    ],
    "helper": ["install_modules_dependencies(s)", "# No helper."],
    "frameworks": [
        "s.frameworks = 'AVFoundation',\n  'Vision'",
        "s.framework = 'Vision' if true",
        "s.ios.frameworks = %w[Vision]",
        "more = ['Vision']; s.frameworks = *more, 'UIKit'",
        "s.frameworks = ['Vision'] + ['UIKit']",
    ],
    "vendored": [
        "s.vendored_frameworks = ['Mine.xcframework', 'old/TensorFlowLiteC.framework']",
        "folder = 'x'; s.vendored_frameworks = \"#{folder}/Mine.framework\"",
    ],
    "settings": [
        "s.user_target_xcconfig = { 'OTHER_LDFLAGS' => '$(inherited) -ObjC', 'A': \"#{1}\" }",
        "flags = { 'OTHER_LDFLAGS' => '-ObjC' }; s.user_target_xcconfig = flags",
    ],
    "subspec": [
        "s.subspec 'Extra' do |extra|\n extra.source_files = 'E/*'\n extra.frameworks = 'Metal'\nend"
    ],
    "script": ["s.prepare_command = 'make'", "s.script_phase = { :name => 'a', :script => 'echo }' }"],
}
OLD_RUNTIME = [
    "s.dependency 'TensorFlowLiteSwift', '2.12.0' # Pinned.",
    "s.dependency('TensorFlowLiteC') if true",
    '%w[Metal CoreML].each { |part| s.dependency "TensorFlowLiteSwift/#{part}" }',
    "if true then s.ios.dependency 'LiteRTSwift' end",
]


def generate_podspec(rng):
    lines = [rng.choice(forms) for forms in STATEMENT_VARIANTS.values() if rng.random() < 0.7]
    lines += rng.sample(OLD_RUNTIME, rng.randint(0, 2))
    rng.shuffle(lines)
    opening, closing = rng.choice([("do |s|", "end"), ("{ |s|", "}")])
    text = "\n  ".join([f"{HELPER}Pod::Spec.new {opening}", "s.name = 'tflite_flutter'", *lines])
    return f"{text}\n{closing}\n".replace("\n", rng.choice(["\n", "\r\n"]))


def collect_values(spec):
    """Every value as CocoaPods gives it to an iOS app: each item of a list, and each word of a setting."""
    values = set()
    for name, value in spec.items():
        if name == "ios":
            values |= collect_values(value)
        elif name.endswith("xcconfig"):
            values |= {(name, key, word) for key, words in value.items() for word in words.split()}
        elif isinstance(value, dict):
            values |= {(name, key, repr(item)) for key, item in value.items()}
        else:
            values |= {(name, repr(item)) for item in (value if isinstance(value, list) else [value])}
    return values


def edit_podspec(path, manifest):
    spec, attributes = (
        PodspecEditor(path, path.read_bytes().decode()),
        podspec.get_vendoring_attributes(manifest),
    )
    spec.remove_runtime([CORE, METAL], attributes)
    spec.raise_deployment_target("15.0")
    spec.add_attributes(attributes)
    return spec.render_source().encode()


@pytest.mark.parametrize("target", ["ios", "ios-dynamic"])
def test_generated_podspecs_lose_the_old_runtime_and_nothing_else(release, tmp_path, target):
    manifest, rng = manifests.read_manifest(release.parent / target), random.Random(target)
    before, after = ([tmp_path / f"{side}{n}.podspec" for n in range(150)] for side in ("before", "after"))
    for old, new in zip(before, after, strict=True):
        old.write_bytes(generate_podspec(rng).encode())
        new.write_bytes(edit_podspec(old, manifest))
    (tmp_path / "bare.podspec").write_text("Pod::Spec.new do |s|\nend\n")
    (tmp_path / "bare.podspec").write_bytes(edit_podspec(tmp_path / "bare.podspec", manifest))
    added_values = collect_values(evaluate_podspec(tmp_path / "bare.podspec"))
    assert {("vendored_frameworks", repr(name)) for name in BUNDLES} < added_values
    for path, old, new in zip(after, evaluate_podspecs(before), evaluate_podspecs(after), strict=True):
        preserved_values = {
            fact
            for fact in collect_values(old)
            if "TensorFlowLite" not in str(fact) and "LiteRT" not in str(fact)
        }
        assert collect_values(new) == preserved_values | added_values, path.read_text()
        assert edit_podspec(path, manifest) == path.read_bytes()


def add_podspec_lines(lines):
    return CURRENT_PLUGIN | {PODSPEC: CURRENT_PLUGIN[PODSPEC].replace("\nend", f"\n{lines}\nend")}


def test_comments_and_layout_stay_as_they_were(release, tmp_path):
    install(release, write_files(tmp_path, CURRENT_PLUGIN))
    lines = (tmp_path / PODSPEC).read_text().splitlines()
    removed_lines = [line.split()[0] for line in CURRENT_PLUGIN[PODSPEC].splitlines() if line not in lines]
    assert removed_lines == ["s.dependency", "s.dependency", "s.platform", "s.pod_target_xcconfig"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CURRENT_PLUGIN[PODSPEC].replace("\n", "\r"), "CR line ends"),
        (CURRENT_PLUGIN[PODSPEC].replace("\nend", "\n"), "cannot be read as Ruby"),
        ("eval File.read('other.rb')\n", "exactly one"),
        (add_podspec_lines("%w[A TensorFlowLiteC].each { |pod| s.dependency pod }")[PODSPEC], "through code"),
        (
            add_podspec_lines("s.libraries = libs\ns.ios.libraries = libs")[PODSPEC],
            "sets libraries through code",
        ),
        (add_podspec_lines(f"a = <<{'A' * 300}\n{'A' * 300}")[PODSPEC], "heredocs"),
    ],
    ids=range(6),
)
def test_a_podspec_that_cannot_be_edited_safely_fails_the_install(release, tmp_path, text, cause):
    before = read_files(write_files(tmp_path, CURRENT_PLUGIN | {PODSPEC: text}))
    with pytest.raises(InputError, match=cause):
        install(release, tmp_path)
    assert read_files(tmp_path) == before


def test_the_plugins_licence_and_the_frameworks_reach_the_acknowledgements(release, tmp_path):
    install(release, write_files(tmp_path, CURRENT_PLUGIN | {"LICENSE": "The plugin's own terms.\n"}))
    text = (tmp_path / "ios" / evaluate_podspec(tmp_path / PODSPEC)["license"]["file"]).read_text()
    licenses = [*(tmp_path / "ios").glob("*/*.xcframework/*/*/Licenses/*/*")]
    assert text.startswith("The plugin's own terms.")
    assert licenses and all(path.read_text().strip() in text for path in licenses)


@pytest.mark.parametrize("version", ["13.0", "15.0", "17.4"])
def test_the_pod_takes_the_apps_deployment_target(release, tmp_path, version):
    app, _ = create_flutter_app(
        tmp_path, {"ios/Runner.xcodeproj/project.pbxproj": format_xcode_project(version)}
    )
    install(release, app)
    assert evaluate_podspec(app / "third_party/tflite_flutter" / PODSPEC)["platforms"] == {"ios": version}


def test_a_plugin_alone_gets_the_oldest_target_that_xcode_takes(release, tmp_path):
    install(release, write_files(tmp_path, CURRENT_PLUGIN))
    assert evaluate_podspec(tmp_path / PODSPEC)["platforms"] == {"ios": "15.0"}


def test_a_linked_pubspec_and_podspec_inside_the_project_are_written_through(release, tmp_path):
    app, _ = create_flutter_app(tmp_path)
    plugin = write_files(tmp_path / "plugin", CURRENT_PLUGIN)
    for project, name, expected_text in (
        (app, "pubspec.yaml", "dependency_overrides"),
        (plugin, PODSPEC, BUNDLES[0]),
    ):
        target, before = project / "shared", (project / name).read_text()
        (project / name).rename(target)
        (project / name).symlink_to(target)
        (backup,) = install(release, project).backup_directories
        assert (project / name).is_symlink() and expected_text in target.read_text()
        assert (backup / name).read_text() == before
