"""Layouts of frameworks, apps and output directories, and helpers that run the rules on them."""

from tests.binary.factory import ARM_SIMULATOR, DEVICE, INTEL_SIMULATOR, generate_c_source
from tests.binary.packing import prefix_layout, write_layout_directory, write_layout_zip
from tflite_forge.audit import inputs, policy
from tflite_forge.audit.report import run_rules
from tflite_forge.audit.request import AuditRequest, select_features
from tflite_forge.audit.rules import ALL_RULES
from tflite_forge.audit.verify import SYMBOL_RULES
from tflite_forge.core.files import compute_sha256, list_files_recursively
from tflite_forge.dist import manifest as manifests

CORE = "TensorFlowLiteC"
METAL = "TensorFlowLiteCMetal"
CORE_SYMBOLS = policy.load_profile("tflite-flutter").symbols
METAL_SYMBOLS = ("TFLGpuDelegateCreate", "TFLGpuDelegateDelete", "TFLGpuDelegateOptionsDefault")
CORE_CODE = generate_c_source(CORE_SYMBOLS, no_dead_strip=True)
METAL_CODE = generate_c_source(METAL_SYMBOLS, hidden=CORE_SYMBOLS[:9], no_dead_strip=True)
INFO_PLIST = {"CFBundleVersion": "1", "CFBundleShortVersionString": "2.14.1", "MinimumOSVersion": "12.0"}


def run_audit(*paths, rules=ALL_RULES, profile="", features="", **options):
    consumer = policy.load_profile(profile) if profile else None
    request = AuditRequest(profile=consumer, features=select_features(consumer, [features]), **options)
    return run_rules(inputs.scan_input_paths(paths, request, documents=rules is ALL_RULES), rules)


def verify_symbols(*paths, require="", **options):
    return run_audit(*paths, rules=SYMBOL_RULES, symbols=tuple(require.split()), **options)


def get_findings(report, rule):
    return [finding for finding in report.findings if finding.rule == rule]


def get_single_finding(report, rule, severity="error"):
    """Assert that `rule` has exactly one finding and that it has `severity`, and return it."""
    (finding,) = get_findings(report, rule)
    assert finding.severity == severity, finding
    return finding


def assert_finding(report, rule, *expected_values, severity="error"):
    """Assert that `rule` has one finding, whose message or fix names each of `expected_values`."""
    finding = get_single_finding(report, rule, severity)
    for value in expected_values:
        assert value in f"{finding.message} {finding.fix}", finding
    return finding


def get_violated_rules(report):
    """Return the rule name of each error and warning."""
    return [finding.rule for finding in report.findings if finding.severity != "note"]


def make_framework(binary, name=CORE, info=INFO_PLIST, extra_files=()):
    files = {name: binary}
    if info:
        files["Info.plist"] = info
    files.update(extra_files)
    return prefix_layout(f"{name}.framework", files)


def make_library_entry(identifier, name, architectures, variant=""):
    """Return an element of AvailableLibraries for an xcframework's Info.plist."""
    entry = {
        "LibraryIdentifier": identifier,
        "LibraryPath": f"{name}.framework",
        "SupportedPlatform": "ios",
        "SupportedArchitectures": architectures,
    }
    if variant:
        entry["SupportedPlatformVariant"] = variant
    return entry


def make_xcframework(make, name=CORE, source=CORE_CODE, simulator_binary=None):
    if simulator_binary is None:
        simulator_binary = make.create_fat_binary(
            make.compile_object(source, ARM_SIMULATOR), make.compile_object(source, INTEL_SIMULATOR)
        )
    entries = [
        make_library_entry("ios-arm64", name, ["arm64"]),
        make_library_entry("ios-sim", name, ["x86_64", "arm64"], "simulator"),
    ]
    layout = prefix_layout("ios-arm64", make_framework(make.compile_object(source, DEVICE), name))
    layout |= prefix_layout("ios-sim", make_framework(simulator_binary, name))
    layout["Info.plist"] = {"AvailableLibraries": entries}
    return prefix_layout(f"{name}.xcframework", layout)


def make_app(executable, frameworks=()):
    files = {"Runner": executable, "Info.plist": INFO_PLIST} | prefix_layout("Frameworks", dict(frameworks))
    return prefix_layout("Payload/Runner.app", files)


def make_podspec(body, name="plugin"):
    return {f"{name}.podspec": f"Pod::Spec.new do |s|\n  s.name = '{name}'\n{body}\nend\n"}


def write_build_output(directory, layout, libraries, **manifest_fields):
    """Write a build's output to `directory`: the files of `layout`, a zip per library, and the manifest."""
    write_layout_directory(directory, layout)
    for library in libraries:
        library_files = {name: file for name, file in layout.items() if name.startswith(library.path)}
        write_layout_zip(directory / library.archive, library_files)
    files = {
        name: manifests.FileDigest(compute_sha256(path), path.stat().st_size)
        for name, path in list_files_recursively(directory).items()
    }
    defaults = {"recipe": "sample", "runtime_version": "2.14.1", "linkage": "static", "fingerprint": "0" * 64}
    manifest = manifests.Manifest(
        target=directory.name, libraries=tuple(libraries), files=files, **defaults | manifest_fields
    )
    manifests.write_manifest(manifest, directory)
    return directory


def write_ios_output(make, directory, metal_layout=None, **manifest_fields):
    slices = (
        manifests.Slice("ios", "arm64"),
        manifests.Slice("ios-simulator", "arm64"),
        manifests.Slice("ios-simulator", "x86_64"),
    )
    libraries = [
        manifests.Library(
            name=name, path=f"{name}.xcframework", archive=f"{name}.zip", slices=slices, exports=symbols
        )
        for name, symbols in ((CORE, CORE_SYMBOLS), (METAL, METAL_SYMBOLS))
    ]
    layout = make_xcframework(make) | (metal_layout or make_xcframework(make, METAL, METAL_CODE))
    return write_build_output(directory, layout, libraries, **manifest_fields)
