"""Reading and editing a Podfile as Ruby."""

from pathlib import Path

import pytest

from tflite_forge.projects.formats.podfile import PodDeclaration, Podfile

SOURCE = """\
=begin
pod 'InBlockComment'
=end
platform(:ios, "13.0") # platform :ios, '9.0'
puts "pod 'InString' # is no comment"
target 'App' do
  pod 'Published', '1.2',
      :subspecs => ['Metal', "CoreML"]
  pod('Local', { path: '../local' })
  pod computed_name
  helper.pod 'OnReceiver'
end
"""


@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_only_real_calls_declare_pods_and_targets(line_end):
    podfile = Podfile(Path("Podfile"), SOURCE.replace("\n", line_end))
    assert podfile.list_pods() == [
        PodDeclaration("Published", "1.2", ("Metal", "CoreML"), is_local=False),
        PodDeclaration("Local", "", (), is_local=True),
    ]
    assert podfile.list_deployment_targets() == ["13.0"]
    assert "9.0" not in podfile.code and "is no comment" in podfile.code


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("target 'É' do\n  link!\nend\n", "target 'É' do\n  added\n  link!\nend\n"),
        (
            "target 'App' do # Main.\n  target 'Tests' do\n  end\n  config = link!(1)\nend\n",
            "target 'App' do # Main.\n  added\n  target 'Tests' do\n  end\n  config = link!(1)\nend\n",
        ),
        ("def pods\n  link!\nend\n", "def pods\n  link!\nend\n\nadded\n"),
        ("# link!\nputs 'link!'\n", None),
    ],
    ids=["in a target", "after a nested target", "in a method", "no call"],
)
def test_lines_are_inserted_in_the_target_that_has_the_call(source, expected):
    assert Podfile(Path("Podfile"), source).insert_beside_call("link!", ["added"]) == expected
