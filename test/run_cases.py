"""Runs ferry-run on each case under some folders, and reports those whose results are wrong.

A case is a folder with module.hlo, inputs.npz, expected.npz and perhaps case.json, which sets
"rtol" or "atol". Flags that this script does not know go to ferry-run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def failure(case: Path, command: list[str]) -> str | None:
    settings = case / "case.json"
    tolerances = json.loads(settings.read_text()) if settings.exists() else {}
    done = subprocess.run(
        [
            *command,
            case / "module.hlo",
            f"--inputs={case / 'inputs.npz'}",
            f"--expect={case / 'expected.npz'}",
            *(f"--{name}={value}" for name, value in tolerances.items()),
        ],
        capture_output=True,
        text=True,
        errors="replace",
        check=False,
    )
    return f"{case}: exit status {done.returncode}\n{done.stderr}" if done.returncode else None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--runner", default="ferry-run")
    parser.add_argument("--filter", default="", help="a regular expression for the cases' names")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    options, flags = parser.parse_known_args()

    found = [module.parent for folder in options.folders for module in folder.rglob("module.hlo")]
    cases = sorted(case for case in found if re.search(options.filter, case.name))
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = pool.map(lambda case: failure(case, [options.runner, *flags]), cases)
        failures = [outcome for outcome in outcomes if outcome]
    print(*failures, f"{len(cases) - len(failures)} passed, {len(failures)} failed", sep="\n")
    return 0 if cases and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
