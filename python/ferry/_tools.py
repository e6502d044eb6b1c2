"""The commands. The wheel keeps the two native tools beside the library."""

import argparse
import os
import signal
import sys
from pathlib import Path

from ferry import _environment

_STABLEHLO_SUFFIXES = (".mlir", ".mlirbc", ".stablehlo")


def _converted(path: str) -> str:
    try:
        from ferry import _stablehlo
    except ImportError as error:
        sys.exit(f"error: reading StableHLO needs JAX: pip install 'ferry[jax]' ({error})")
    try:
        contents = sys.stdin.buffer.read() if path == "-" else Path(path).read_bytes()
        return _stablehlo.to_hlo(contents)
    except (OSError, ValueError) as error:
        sys.exit(f"{path}: error: {error}")


def _run(tool: str) -> None:
    arguments = sys.argv[1:]
    for i, it in enumerate(arguments):
        is_input = not it.startswith("-") and arguments[i - 1 : i] != ["-o"]
        if is_input and it.endswith(_STABLEHLO_SUFFIXES):
            with os.fdopen(os.memfd_create("hlo"), "w+", encoding="utf-8") as text:
                text.write(_converted(it))
                text.seek(0)
                os.dup2(text.fileno(), 0)
            arguments[i] = "-"
    _environment.show_nvidia_wheels()
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and so would the tool.
    os.execv(Path(__file__).parent / "bin" / tool, [tool, *arguments])


def opt() -> None:
    _run("ferry-opt")


def run() -> None:
    _run("ferry-run")


def convert() -> None:
    parser = argparse.ArgumentParser("ferry-import", description="Prints StableHLO as HLO text.")
    parser.add_argument("file", help="text or bytecode, or - for standard input")
    sys.stdout.buffer.write(_converted(parser.parse_args().file).encode())
