"""Runs Ferry's tools on the text of a module."""

from __future__ import annotations

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

TIMEOUT_SECONDS = 60

Figures = dict[str, Any]


@dataclass(frozen=True)
class Failure:
    status: int | None  # None if the run did not end.
    message: str

    def kind(self) -> tuple[int | None, str]:
        """What stays the same while a module shrinks."""
        _, _, text = self.message.rpartition("error: ")
        return self.status, " ".join(re.sub(r"'[^']*'|\S*\d\S*", "", text).split()[:4])

    def smallest_limit(self) -> int | None:
        """The one that a refusal names."""
        found = re.search(r"can meet is (\d+) bytes", self.message)
        return int(found[1]) if found and self.status == 1 else None


def run(arguments: Sequence[str], module: str) -> Figures | Failure:
    """Returns the statistics of a run of ferry-run."""
    return _figures(arguments, "--stats", module)


def plan(arguments: Sequence[str], module: str) -> Figures | Failure:
    """Returns the report of ferry-opt."""
    return _figures(arguments, "--report-json", module)


def _figures(arguments: Sequence[str], flag: str, module: str) -> Figures | Failure:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "figures.json")
        try:
            done = subprocess.run(
                [*arguments, f"{flag}={output}", "-"],
                input=module,
                capture_output=True,
                text=True,
                timeout=TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            return Failure(None, f"no result within {TIMEOUT_SECONDS} s")
        if done.returncode == 0:
            return json.loads(output.read_text()) if output.exists() else {}
    lines = done.stderr.splitlines() or ["no message"]
    return Failure(done.returncode, next((it for it in lines if "error: " in it), lines[-1]))
