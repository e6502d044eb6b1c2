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
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def failure(case: Path, command: list[str], through_file: bool) -> str | None:
    settings = case / "case.json"
    tolerances = json.loads(settings.read_text()) if settings.exists() else {}
    command = [
        *command,
        f"--inputs={case / 'inputs.npz'}",
        f"--expect={case / 'expected.npz'}",
        *(f"--{name}={value}" for name, value in tolerances.items()),
    ]
    with tempfile.TemporaryDirectory() as folder:
        module, saved = str(case / "module.hlo"), f"{folder}/saved"
        for run in (
            [[module, f"--save-executable={saved}"], [saved]] if through_file else [[module]]
        ):
            done = subprocess.run(
                [*command, *run], capture_output=True, text=True, errors="replace", check=False
            )
            if done.returncode:
                return f"{case}: exit status {done.returncode}\n{done.stderr}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folders", nargs="+", type=Path)
    parser.add_argument("--runner", default="ferry-run")
    parser.add_argument("--filter", default="", help="a regular expression for the cases' names")
    parser.add_argument("--jobs", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--through-file", action="store_true", help="also save, load and run")
    options, flags = parser.parse_known_args()

    found = [module.parent for folder in options.folders for module in folder.rglob("module.hlo")]
    cases = sorted(case for case in found if re.search(options.filter, case.name))
    with ThreadPoolExecutor(options.jobs) as pool:
        outcomes = pool.map(
            lambda case: failure(case, [options.runner, *flags], options.through_file), cases
        )
        failures = [outcome for outcome in outcomes if outcome]
    print(*failures, f"{len(cases) - len(failures)} passed, {len(failures)} failed", sep="\n")
    return 0 if cases and not failures else 1


if __name__ == "__main__":
    sys.exit(main())
