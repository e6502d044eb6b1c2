"""The entry points of the two tools, which the wheel keeps beside the library."""

import os
import signal
import sys
from pathlib import Path


def _run(tool: str) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and so would the tool.
    os.execv(Path(__file__).parent / "bin" / tool, [tool, *sys.argv[1:]])


def opt() -> None:
    _run("ferry-opt")


def run() -> None:
    _run("ferry-run")
