import random
from contextlib import suppress

import pytest

from tflite_forge.core.errors import InputError
from tflite_forge.install.transaction.change_set import ChangeSet
from tflite_forge.projects.formats import pubspec
from tflite_forge.projects.formats.mappings import read_yaml

ENTRY = "  p:\n    path: x/p\n"
SECTION = f"dependency_overrides:\n{ENTRY}"
EDITS = [
    ("name: a # é", f"name: a # é\n\n{SECTION}"),
    ("dependency_overrides:\n\n# Next.\nname: a\n", f"{SECTION}\n# Next.\nname: a\n"),
    ("name: a\ndependency_overrides:", f"name: a\n{SECTION}"),
    ("dependency_overrides: {}\nname: a\n", f"{SECTION}name: a\n"),
    ("dependency_overrides: {q: ^1.0.0, p: any}\n", f'{SECTION}  "q": "^1.0.0"\n'),
    (
        "dependency_overrides: # Ours.\n    # Why.\n    q: 1.0.0\n",
        "dependency_overrides: # Ours.\n    p:\n        path: x/p\n    # Why.\n    q: 1.0.0\n",
    ),
    (
        "dependency_overrides:\n  p:\n    git:\n      url: u\n\n  # Why.\n  q: any\nname: a\n",
        f"{SECTION}\n  # Why.\n  q: any\nname: a\n",
    ),
    ("dependency_overrides:\n  p: {path: 'x/p'} # Kept.\n",) * 2,
]


def add_test_override(tmp_path, text):
    path = tmp_path / "pubspec.yaml"
    path.write_bytes(text.encode())
    changes = ChangeSet(tmp_path)
    changes.write_text(path, pubspec.add_override(path, changes.read_text(path), "p", "x/p"))
    return changes.get_content(path).decode()


@pytest.mark.parametrize(("mark", "line_end"), [("", "\n"), ("\ufeff", "\r\n")])
@pytest.mark.parametrize(("before", "after"), EDITS)
def test_only_the_override_changes(tmp_path, before, after, mark, line_end):
    before, after = (mark + f"# 😀\n{text}".replace("\n", line_end) for text in (before, after))
    assert add_test_override(tmp_path, before) == after


def test_a_layout_that_cannot_be_edited_is_refused_with_the_lines_to_add(tmp_path):
    with pytest.raises(InputError, match="path: x/p"):
        add_test_override(tmp_path, "{name: a}\n")


def test_a_corrupted_file_is_edited_correctly_or_rejected(tmp_path):
    rng, path, accepted = random.Random(4), tmp_path / "pubspec.yaml", 0
    for _ in range(300):
        text = rng.choice(EDITS)[0]
        index = rng.randrange(len(text))
        text = (
            text[:index]
            + rng.choice(["", *":-#&*[{'\"\n\t |!?%\0", "\n---\n"])
            + text[index + rng.randrange(3) :]
        )
        with suppress(InputError):
            result = add_test_override(tmp_path, text)
            before = read_yaml(path)
            path.write_bytes(result.encode())
            after = read_yaml(path)
            assert after.pop("dependency_overrides")["p"] == {"path": "x/p"}
            assert after == {key: value for key, value in before.items() if key != "dependency_overrides"}
            accepted += 1
    assert 50 < accepted < 300
