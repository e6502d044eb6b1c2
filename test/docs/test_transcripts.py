"""The checks of the manual are worth something only if they can fail."""

import os

import pytest
from markdown_pages import anchors, blocks
from transcripts import Command, Outcome, commands, matches, run_in_one_shell


@pytest.mark.parametrize(
    ("shown", "actual", "expected"),
    [
        ("a\nb\n", "a \nb", True),
        ("a\n...\nd\n", "a\nb\nc\nd\n", True),
        ("a\n...\n", "a\n", True),
        ("took ... ms\n", "took 1.5 ms\n", True),
        ("", "warning\n", False),
        ("a\n", "a\nb\n", False),
        ("1.5\n", "125\n", False),
        ("a...d\n", "ab\ncd\n", False),
        ("...\nb\n...\na\n", "a\nb\n", False),
    ],
)
def test_matching(shown, actual, expected):
    assert matches(shown, actual) == expected


def test_commands_are_read_from_both_kinds_of_block(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "```sh\na \\\n  b\nc\n```\n```console status=2\n$ d\n$ e \\\n  f\ng\n\nh\n```\n"
    )
    assert [commands(it) for it in blocks(page)] == [
        [Command("a \\\n  b", None), Command("c", None)],
        [Command("d", ""), Command("e \\\n  f", "g\n\nh\n", status=2)],
    ]


def test_commands_share_a_shell_and_failures_are_seen(tmp_path):
    texts = ["x=1  # A comment.", "echo $x >&2", "false | cat", "exit", "true"]
    assert run_in_one_shell(texts, tmp_path, tmp_path, dict(os.environ)) == [
        Outcome("", 0),
        Outcome("1\n", 0),
        Outcome("", 1),
        Outcome("", None),
        Outcome("", None),
    ]


def test_anchors_are_those_of_github(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# 1. A `ferry.jit` call\n## Limits\n## Limits\n```sh\n# Not a heading\n```\n")
    assert anchors(page) == {"1-a-ferryjit-call", "limits", "limits-1"}
