"""Runs the commands that a page shows, and compares what they print with what it shows."""

import contextlib
import os
import re
import shlex
import signal
import subprocess
from dataclasses import dataclass
from pathlib import Path

from markdown_pages import Block

ELLIPSIS = "..."
TIMEOUT_SECONDS = 600


@dataclass(frozen=True)
class Command:
    text: str
    shown: str | None  # None where the page does not show the output.
    status: int = 0


@dataclass(frozen=True)
class Outcome:
    output: str  # Standard output and standard error, as a terminal would mix them.
    status: int | None  # None if the shell ended first.


def commands(block: Block) -> list[Command]:
    """Each line of an `sh` block, or each line of a `console` block that begins with "$ ".

    A backslash continues a line. The block's option `status` is that of its last command.
    """
    line = r"((?:.*\\\n)*.+)\n"
    if block.language == "sh":
        found = [(text, None) for text in re.findall(line, block.text)]
    elif block.text.startswith("$ "):
        found = re.findall(rf"\$ {line}((?:(?!\$ ).*\n)*)", block.text)
    else:
        raise ValueError(f"{block}: a console block begins with a command")
    statuses = [0] * (len(found) - 1) + [int(block.options.get("status", 0))]
    return [Command(*it, status) for it, status in zip(found, statuses, strict=True)]


def matches(shown: str, actual: str) -> bool:
    """A line of "..." stands for any lines, and "..." within a line for any part of that line."""
    pattern = ""
    for line in shown.splitlines():
        if line.strip() == ELLIPSIS:
            pattern += r"(?:.*\n)*?"
        else:
            pattern += ".*".join(map(re.escape, line.rstrip().split(ELLIPSIS))) + r"\n"
    return bool(re.fullmatch(pattern, "".join(f"{it.rstrip()}\n" for it in actual.splitlines())))


def run_in_one_shell(
    texts: list[str], folder: Path, logs: Path, environment: dict[str, str]
) -> list[Outcome]:
    """Each command sees the variables and the working folder that those before it leave."""
    files = [(logs / f"{i}.output", logs / f"{i}.status") for i in range(len(texts))]
    script = "set -o pipefail\n"
    for text, paths in zip(texts, files, strict=True):
        output, status = (shlex.quote(str(it)) for it in paths)
        script += f"{{ {text}\n}} >{output} 2>&1\necho $? >{status}\n"
    with subprocess.Popen(
        ["bash", "-c", script],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        start_new_session=True,
    ) as shell:
        try:
            shell.wait(TIMEOUT_SECONDS)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(shell.pid, signal.SIGKILL)
    return [
        Outcome(
            output.read_text() if output.exists() else "",
            int(status.read_text()) if status.exists() else None,
        )
        for output, status in files
    ]
