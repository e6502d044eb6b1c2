"""Runs generated modules through the compiler and compares them with the reference interpreter.

A seed fixes the module, its inputs, the compiler's options, any memory limit and the order of
execution. A module that fails is shrunk and written out, with the command that shows the failure.
"""

from __future__ import annotations

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from random import Random

from generator import generate
from program import Program
from shrinker import shrink

TIMEOUT_SECONDS = 60
LIMITED_EVERY = 5  # Seeds, since the search for a plan is slow.
SHUFFLED_PLATFORMS = ("host", "simt")


@dataclass(frozen=True)
class Failure:
    status: int | None  # None if the run did not end.
    message: str

    def kind(self) -> tuple[int | None, str]:
        """What stays the same while a module shrinks."""
        _, _, text = self.message.rpartition("error: ")
        return self.status, " ".join(re.sub(r"'[^']*'|\S*\d\S*", "", text).split()[:4])


def command(ferry_run: str, platform: str, seed: int) -> list[str]:
    rng = Random(seed)
    flags = [f"--platform={platform}", f"--random-inputs={seed}", "--check", "--rtol=0"]
    if platform in SHUFFLED_PLATFORMS:
        flags.append(f"--shuffle={seed}")
        if rng.random() < 0.1:
            flags.append("--check-uses")
    if rng.random() < 0.5:
        flags.append("--unroll-limit=0")
    if rng.random() < 0.7:
        flags.append(f"--chunk-size={rng.choice((16, 64, 256))}B")
    if rng.random() < 0.15:
        flags.append("--no-overlap")
    return [ferry_run, *flags]


def run(arguments: Sequence[str], program: Program) -> Failure | None:
    try:
        done = subprocess.run(
            [*arguments, "-"],
            input=str(program),
            capture_output=True,
            text=True,
            timeout=TIMEOUT_SECONDS,
            check=False,
        )
    except subprocess.TimeoutExpired:
        return Failure(None, f"no result within {TIMEOUT_SECONDS} s")
    if done.returncode == 0:
        return None
    lines = done.stderr.splitlines() or ["no message"]
    return Failure(done.returncode, next((it for it in lines if "error: " in it), lines[-1]))


def with_memory_limit(arguments: Sequence[str], program: Program, seed: int) -> list[str]:
    """Adds a limit at or a little above the smallest that the compiler says it can meet."""
    refusal = run([*arguments, "--device-memory-limit=1B"], program)
    smallest = re.search(r"can meet is (\d+) bytes", refusal.message) if refusal else None
    limit = int(int(smallest[1]) * Random(seed).choice((1, 1, 1.1, 1.3))) if smallest else 1
    return [*arguments, f"--device-memory-limit={limit}B"]


def save(path: Path, arguments: Sequence[str], program: Program, failure: Failure) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = shlex.join(arguments[1:])
    path.write_text(f"// RUN: ferry-run %s {flags}\n// {failure.message}\n{program}")


def check(options: argparse.Namespace, seed: int) -> str | None:
    """Returns a line about the failure, if there is one."""

    def attempt(program: Program) -> tuple[list[str], Failure | None]:
        arguments = command(options.ferry_run, options.platform, seed)
        if options.memory_limits or seed % LIMITED_EVERY == 0:
            arguments = with_memory_limit(arguments, program, seed)
        return arguments, run(arguments, program)

    program = generate(seed)
    arguments, failure = attempt(program)
    if failure is None:
        return None
    if options.shrink and failure.status is not None:
        kind = failure.kind()
        program = shrink(program, lambda it: bool((f := attempt(it)[1]) and f.kind() == kind))
        arguments, shrunk = attempt(program)
        failure = shrunk or failure
    path = options.failures / f"seed{seed}.hlo"
    save(path, arguments, program, failure)
    return f"{path}: {failure.message}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ferry-run", default="ferry-run", help="the tool to test")
    parser.add_argument("--platform", default="host")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many seeds")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--failures", type=Path, default=Path("failures"), help="where they go")
    parser.add_argument("--memory-limits", action="store_true", help="limit every module's memory")
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--print", action="store_true", help="print the first module and stop")
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    if options.print:
        print(generate(options.first), end="")
        return 0
    seeds = range(options.first, options.first + options.count)
    failed = 0
    with ThreadPoolExecutor(options.jobs) as pool:
        for report in pool.map(lambda seed: check(options, seed), seeds):
            if report is not None:
                failed += 1
                print(report, flush=True)
    print(f"{len(seeds) - failed} of {len(seeds)} modules agree with the interpreter")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
