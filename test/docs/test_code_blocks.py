"""Runs the README and the tutorial as they are written, each in one shell in a scratch checkout.

| A block opened with | Is checked by                                                      |
|---------------------|--------------------------------------------------------------------|
| sh                  | Running each command, which must succeed                           |
| console             | Likewise, and comparing the output; see `transcripts.matches`      |
| console status=N    | Likewise, but the last command must exit with N                    |
| LANGUAGE from=PATH  | Finding its lines in that file, in which "..." may skip some       |

Any other block fails, unless NOT_RUN lists it.
"""

import functools
import os
import shutil
import sys
import textwrap
from pathlib import Path

import pytest
from markdown_pages import PROJECT, blocks
from transcripts import commands, matches, run_in_one_shell

BUILD = Path(os.environ.get("FERRY_BUILD_DIR", PROJECT / "build")).resolve()
BLOCKS = [*blocks(PROJECT / "README.md"), *blocks(PROJECT / "docs/tutorial.md")]

# These build Ferry or install packages. `environment` stands in for what they leave behind.
NOT_RUN = [
    """\
./dev package
python3 -m venv build/env && source build/env/bin/activate
pip install dist/*.whl 'jax<0.13'
""",
    """\
./dev demo    # a training step with and without offloading
./dev test
""",
]

RUN = [it for it in BLOCKS if it.language in ("sh", "console") and it.text not in NOT_RUN]
EXCERPTS = [it for it in BLOCKS if "from" in it.options]


def make_checkout(folder):
    """Has what the pages read, so that what they write stays out of the real one."""
    shutil.copytree(PROJECT / "examples", folder / "examples")
    (folder / "test").symlink_to(PROJECT / "test")
    (folder / "build").mkdir()
    for name in ("bin", "include", "lib"):
        (folder / "build" / name).symlink_to(BUILD / name)
    return folder


def environment(scratch):
    """That of a reader with Ferry installed, no GPU, no calibration and no settings."""
    settings = ("FERRY_", "JAX_", "XLA_")
    tools = [str(BUILD / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]]
    return {name: value for name, value in os.environ.items() if not name.startswith(settings)} | {
        "PATH": os.pathsep.join(tools),
        "PYTHONPATH": str(BUILD / "python"),
        "PYTHONUNBUFFERED": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "HIP_VISIBLE_DEVICES": "-1",
        "TMPDIR": str(scratch),
        "XDG_CONFIG_HOME": str(scratch),
    }


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """Gives a page's outcomes by the line of their block and their place in it."""

    @functools.cache
    def run(page):
        texts = {
            (block.line, i): command.text
            for block in RUN
            if block.page == page
            for i, command in enumerate(commands(block))
        }
        checkout = make_checkout(tmp_path_factory.mktemp("checkout"))
        scratch = tmp_path_factory.mktemp("scratch")
        found = run_in_one_shell(list(texts.values()), checkout, scratch, environment(scratch))
        return dict(zip(texts, found, strict=True))

    return run


@pytest.mark.parametrize("block", RUN, ids=str)
def test_commands_do_what_the_page_shows(block, outcomes):
    for i, command in enumerate(commands(block)):
        outcome = outcomes(block.page)[block.line, i]
        transcript = f"{block}\n$ {command.text}\n{outcome.output}"
        assert outcome.status == command.status, transcript
        if command.shown is not None and not matches(command.shown, outcome.output):
            pytest.fail(f"{transcript}\nThe page shows:\n{command.shown}", pytrace=False)


@pytest.mark.parametrize("block", EXCERPTS, ids=str)
def test_excerpts_are_from_their_files(block):
    source = (PROJECT / block.options["from"]).read_text()
    excerpts = (textwrap.indent(block.text, " " * depth) for depth in range(9))
    assert any(matches(f"...\n{it}...\n", source) for it in excerpts)


def test_every_block_is_checked_or_listed():
    unchecked = {it.text for it in BLOCKS if it not in RUN and it not in EXCERPTS}
    assert unchecked == set(NOT_RUN)
