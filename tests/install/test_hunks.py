import random

from tflite_forge.projects.formats import hunks

COMMON_LINES = ["end\n", "\n", "  }\n", "a = 1\n", "# A comment that is long enough.\n"]


def generate_edit(rng):
    """A text with repeated lines, and an edit of it."""
    lines = [
        rng.choice([*COMMON_LINES, f"own line number {n} of the file\n"]) for n in range(rng.randrange(30))
    ]
    edited = list(lines)
    for n in range(rng.randint(1, 4)):
        index = rng.randint(0, len(edited))
        edited[index : index + rng.randrange(3)] = [
            f"our line number {n}.{m} here\n" for m in range(rng.randrange(3))
        ]
    return "".join(lines), "".join(edited)


def test_an_edit_is_undone_exactly_whatever_the_line_ends():
    rng = random.Random(1)
    for _ in range(3000):
        line_end, end_index = rng.choice(["\n", "\r\n"]), rng.choice([None, -1])
        before, after = (text[:end_index].replace("\n", line_end) for text in generate_edit(rng))
        assert hunks.revert_hunks(after, hunks.compute_hunks(before, after)) == before


def test_later_lines_stay_and_a_checkout_may_change_the_line_ends():
    rng = random.Random(2)
    for _ in range(3000):
        before, after = (f"top\n{text}bottom\n" for text in generate_edit(rng))
        later = "later\n" * rng.randrange(40)
        undone = hunks.revert_hunks(
            f"{later}{after}later\n".replace("\n", "\r\n"), hunks.compute_hunks(before, after)
        )
        assert sorted(undone.split("\r\n")) == sorted(f"{later}{before}later\n".split("\n"))
        assert undone.startswith(f"{later}top\n".replace("\n", "\r\n"))


def test_a_partly_changed_hunk_is_not_reverted():
    edits = hunks.compute_hunks("a\n", "a\nthe first of our own lines\nthe second of our own lines\n")
    assert hunks.revert_hunks("a\nthe first of our own lines\nchanged\n", edits) is None
    assert hunks.revert_hunks("a\nb\n", edits) == "a\nb\n"
