"""The podspec rules, and the parser that they depend on."""

import json
import random

import pytest

from tests.audit.cases import (
    CORE_CODE,
    CORE_SYMBOLS,
    METAL,
    METAL_CODE,
    assert_finding,
    get_findings,
    get_single_finding,
    get_violated_rules,
    make_framework,
    make_podspec,
    make_xcframework,
    run_audit,
)
from tests.binary.factory import generate_c_source
from tests.binary.packing import Link, prefix_layout, write_layout_zip
from tests.support.real_files import fetch_react_native_fast_tflite
from tests.support.ruby import evaluate_podspec
from tflite_forge.core.errors import InputError
from tflite_forge.projects.formats import ruby
from tflite_forge.projects.formats.podspec import VENDORED_ATTRIBUTES, parse_podspec

VENDORED_CORE_LINE = "s.vendored_frameworks = 'TensorFlowLiteC.xcframework'\n"
STRIP_STYLE_LINE = "s.user_target_xcconfig = { 'STRIP_STYLE' => 'non-global' }\n"
FLUTTER_DEPENDENCY_LINE = "s.dependency 'Flutter'\n"
LITERALS = r"""
  # s.vendored_frameworks = 'commented'
=begin
  s.vendored_frameworks = 'also commented'
=end
  s.summary = <<-TEXT
    It's s.vendored_frameworks = "quoted
  TEXT
  s.vendored_frameworks = 'it\'s #{not code}', "a \"b\" \#{c} \u{e9}", # why
    'back\\slash'
  s.libraries = %w[c++ z]; s.frameworks = [
    "Metal",
  ].freeze
  s.source = { :git => 'x', tag: "v1", "other": 'y' }
"""


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_parsed_literals_match_the_values_from_ruby(write_layout, newline):
    ((name, text),) = make_podspec(LITERALS).items()
    text = text.replace("\n", newline)
    expected = evaluate_podspec(write_layout({name: text}) / name)
    actual = {
        statement.target.removeprefix("s."): statement.value for statement in ruby.parse_statements(text)
    }
    for attribute in ("name", "vendored_frameworks", "libraries", "frameworks", "source"):
        assert actual[attribute] == expected[attribute]


@pytest.mark.parametrize(
    "line",
    [
        's.vendored_frameworks = "#{name}.framework"',
        "s.vendored_frameworks = 'a' + suffix",
        "s.vendored_frameworks = gpu ? 'a' : 'b'",
        "s.vendored_frameworks = Dir['*'].first",
        "s.vendored_frameworks = ['a'].map { |x| x + '.framework' }",
        "s.vendored_frameworks = 'a' if ENV['GPU']",
        "if gpu\n s.subspec 'A' do |a|\n end\n s.vendored_frameworks = 'a'\nend",
        "if gpu then s.vendored_frameworks = 'a' end",
        "%w[a b].each { |name| s.vendored_frameworks = name }",
        "s.vendored_frameworks = `touch ran`",
    ],
)
def test_computed_values_are_neither_checked_nor_executed(binary_factory, write_layout, line):
    directory = write_layout(make_xcframework(binary_factory) | make_podspec(line))
    assert_finding(run_audit(directory), "podspec-path", "pod ipc spec", severity="note")
    assert not (directory / "ran").exists()


def test_mutated_podspecs_never_crash_the_parser():
    text = (fetch_react_native_fast_tflite() / "react-native-fast-tflite.podspec").read_text() + LITERALS
    replacements = [*"[]{}()'\"\\#,=:\n", "", " if ", "\nend\n", "[" * 99]
    rng = random.Random(1)
    for _ in range(200):
        characters = list(text)
        for _ in range(8):
            characters[rng.randrange(len(characters))] = rng.choice(replacements)
        spec = parse_podspec("a.podspec", "".join(characters))
        assert all(isinstance(item, str | ruby.Computed) for item in spec.list_values(*VENDORED_ATTRIBUTES))
        assert isinstance(spec.name, str)
        assert isinstance(spec.list_setting_values("A", "pod_target_xcconfig"), list)


def test_the_literal_parts_of_a_real_podspec_are_checked():
    path = fetch_react_native_fast_tflite() / "react-native-fast-tflite.podspec"
    report = run_audit(path, profile="react-native-fast-tflite")
    assert_finding(report, "podspec-path", "pod ipc spec", severity="note")
    assert len(report.slices) == 4
    assert not get_findings(report, "podspec-keep-symbols")


@pytest.mark.parametrize(
    "pattern", ["TensorFlowLiteC.xcframework", "**/*.xcframework", "./{A,TensorFlowLiteC}.xcframework"]
)
def test_a_valid_podspec_passes_in_a_directory_and_in_a_zip(binary_factory, write_layout, tmp_path, pattern):
    body = f"s.ios.vendored_frameworks = '{pattern}'\n{STRIP_STYLE_LINE}{FLUTTER_DEPENDENCY_LINE}"
    layout = prefix_layout("ios", make_xcframework(binary_factory) | make_podspec(body))
    directory = write_layout(layout)
    for path in (directory, directory / "ios/plugin.podspec", write_layout_zip(tmp_path / "a.zip", layout)):
        assert [finding.rule for finding in run_audit(path).findings] == ["default-symbols"]


@pytest.mark.parametrize("extra_files", [{}, {"TensorFlowLiteC.xcframework": Link("missing")}])
def test_a_missing_vendored_path_is_an_error(write_layout, extra_files):
    directory = write_layout(make_podspec(f"s.subspec 'Core' do |s|\n{VENDORED_CORE_LINE}end") | extra_files)
    for path in (directory, directory / "plugin.podspec"):
        assert "TensorFlowLiteC.xcframework" in get_single_finding(run_audit(path), "podspec-path").message


def test_a_vendored_path_that_the_pod_downloads_is_not_checked(write_layout):
    body = VENDORED_CORE_LINE + "s.source = { :http => 'https://example.com/a.zip' }"
    report = run_audit(write_layout(make_podspec(body)) / "plugin.podspec")
    finding = assert_finding(report, "podspec-path", "TensorFlowLiteC.xcframework", severity="note")
    assert "pod ipc spec" not in finding.fix


def test_json_podspecs_are_checked_and_invalid_json_is_rejected(binary_factory, write_layout):
    spec = {
        "name": "a",
        "subspecs": [{"ios": {"vendored_frameworks": "Missing.framework"}}],
        "xcconfig": {"OTHER_LDFLAGS": "-all_load"},
    }
    report = run_audit(write_layout(make_xcframework(binary_factory) | {"a.podspec.json": json.dumps(spec)}))
    assert get_violated_rules(report) == ["podspec-path", "podspec-all-load"]
    with pytest.raises(InputError, match=r"a\.podspec\.json.*JSON"):
        run_audit(write_layout(make_xcframework(binary_factory) | {"a.podspec.json": "[" * 5000}))


def test_a_metal_framework_in_the_pod_directory_must_be_vendored(binary_factory, write_layout):
    frameworks = make_xcframework(binary_factory) | make_xcframework(binary_factory, METAL, METAL_CODE)
    directory = write_layout(frameworks | make_podspec(VENDORED_CORE_LINE + STRIP_STYLE_LINE))
    for path in (directory, directory / "plugin.podspec"):
        assert_finding(run_audit(path), "podspec-metal", f"{METAL}.xcframework")
    complete_podspec = make_podspec("s.vendored_frameworks = '*.xcframework'\n" + STRIP_STYLE_LINE)
    assert get_violated_rules(run_audit(write_layout(frameworks | complete_podspec))) == []


@pytest.mark.parametrize(
    ("attribute", "is_rejected"),
    [("xcconfig", True), ("user_target_xcconfig", True), ("pod_target_xcconfig", False)],
)
def test_all_load_is_rejected_only_in_the_app_settings(binary_factory, write_layout, attribute, is_rejected):
    line = (
        f"s.{attribute} = {{ 'OTHER_LDFLAGS[sdk=iphoneos*]' => '-framework TensorFlowLiteC -Wl,-all_load' }}"
    )
    report = run_audit(write_layout(make_xcframework(binary_factory) | make_podspec(line)))
    if is_rejected:
        assert_finding(report, "podspec-all-load", "-all_load", "pod_target_xcconfig")
    else:
        assert get_violated_rules(report) == []


@pytest.mark.parametrize(
    ("binary_kind", "settings", "expected_settings"),
    [
        ("marked", {}, ["STRIP_STYLE = non-global"]),
        ("marked", {"STRIP_STYLE": "non-global"}, []),
        ("unmarked", {"STRIP_STYLE": "non-global"}, ["DEAD_CODE_STRIPPING = NO"]),
        ("unmarked", {"STRIP_STYLE": "non-global", "DEAD_CODE_STRIPPING": "NO"}, []),
        ("archive", {"STRIP_STYLE": "non-global", "DEAD_CODE_STRIPPING": "NO"}, ["-force_load"]),
        ("dynamic", {}, []),
    ],
)
def test_a_static_runtime_needs_settings_that_keep_dlsym_symbols(
    binary_factory, write_layout, binary_kind, settings, expected_settings
):
    binary = {
        "marked": binary_factory.compile_object(CORE_CODE),
        "unmarked": binary_factory.compile_object(generate_c_source(CORE_SYMBOLS)),
        "archive": binary_factory.create_archive(binary_factory.compile_object(CORE_CODE)),
        "dynamic": binary_factory.link_macho(CORE_CODE, "-dylib"),
    }[binary_kind]
    body = (
        f"s.vendored_frameworks = '*.framework'\n{FLUTTER_DEPENDENCY_LINE}"
        f"s.user_target_xcconfig = {json.dumps(settings)}"
    )
    report = run_audit(write_layout(make_framework(binary) | make_podspec(body)))
    if expected_settings:
        fix = get_single_finding(report, "podspec-keep-symbols").fix
        all_settings = ["STRIP_STYLE = non-global", "DEAD_CODE_STRIPPING = NO", "-force_load"]
        assert [setting for setting in all_settings if setting in fix] == expected_settings
    else:
        assert report.ok


def test_a_flutter_plugin_that_depends_on_googles_pod_gets_a_warning(write_layout):
    body = FLUTTER_DEPENDENCY_LINE + "s.dependency 'TensorFlowLiteSwift/Metal', version"
    report = run_audit(write_layout(make_podspec(body)) / "plugin.podspec")
    assert_finding(report, "podspec-keep-symbols", "STRIP_STYLE", severity="warning")
