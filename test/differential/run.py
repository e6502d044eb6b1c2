"""Runs generated modules through the compiler and compares them with the reference interpreter.

A seed fixes the module, its inputs, the compiler's options, any memory limit and the order of
execution. A module that fails is shrunk and written out, with the command that shows the failure.
"""

from __future__ import annotations

import argparse
import shlex
import sys
import tempfile
from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from random import Random

import tools
from families import FAMILIES
from program import Program
from shrinker import shrink
from tools import Failure, Figures

LIMITED_EVERY = 5  # Seeds of the placed family, since the search for a plan is slow.
UNSHUFFLED_EVERY = 3  # Only then does the CPU run a loop as one task.
SHUFFLED_PLATFORMS = ("host", "simt")
PLAN_KINDS = ("homes", "tilings", "checkpoints", "replays", "absorptions")

Limits = dict[str, int]  # For "device" and "host".


def run_flags(platform: str, seed: int, rng: Random) -> list[str]:
    flags = [f"--platform={platform}", f"--random-inputs={seed}", "--check", "--rtol=0"]
    if platform in SHUFFLED_PLATFORMS and seed % UNSHUFFLED_EVERY:
        flags.append(f"--shuffle={seed}")
        if rng.random() < 0.1:
            flags.append("--check-uses")
    return flags


def limit_flags(limits: Limits) -> list[str]:
    return [f"--{space}-memory-limit={limit}B" for space, limit in limits.items()]


def smallest_limit(arguments: Sequence[str], module: str, space: str = "device") -> int:
    """The one that the compiler names. If it names none, 1, under which that fault shows again."""
    refusal = tools.run([*arguments, *limit_flags({space: 1})], module)
    return (refusal.smallest_limit() if isinstance(refusal, Failure) else None) or 1


def tight_limits(arguments: Sequence[str], module: str, seed: int) -> Limits:
    """At or a little above the smallest that the compiler says it can meet."""
    return {
        "device": int(smallest_limit(arguments, module) * Random(seed).choice((1, 1, 1.1, 1.3)))
    }


def spread_limits(arguments: Sequence[str], module: str, seed: int, free: Figures) -> Limits:
    """From the smallest to the peak of the `free` plan, at times with little room on the host."""
    rng = Random(f"limits {seed}")
    most, limits = free["device_peak_bytes"], {}
    if rng.random() < 0.25:
        limits["host"] = free["host_peak_bytes"] + int(most * rng.choice((0, 0, 0.1, 0.5)))
    least = smallest_limit([*arguments, *limit_flags(limits)], module)
    share = 0 if rng.random() < 0.3 else rng.random() ** 2
    return limits | {"device": least + int(max(most - least, 0) * share)}


def disk_flags(
    arguments: Sequence[str], module: str, seed: int, peak: int
) -> tuple[list[str], int]:
    """A spill directory, and a host limit from the least that is possible to below `peak`."""
    rng = Random(f"disk {seed}")
    flags = [f"--spill-directory={tempfile.gettempdir()}"]
    least = smallest_limit([*arguments, *flags], module, "host")
    return flags, least + int(max(peak - least, 0) * rng.choice((0, rng.random())))


def attempt(
    options: argparse.Namespace, seed: int, program: Program
) -> tuple[list[str], Figures | Failure]:
    """Returns the command, and its statistics if it passed."""
    rng, module, limits = Random(seed), str(program), {}
    arguments = [options.ferry_run, *run_flags(options.platform, seed, rng)]
    compile_flags = FAMILIES[options.family].flags(rng)
    arguments += compile_flags
    if options.family == "planned":
        free = tools.plan([options.ferry_opt, *compile_flags], module)
        if isinstance(free, Failure):
            return arguments, free
        limits = spread_limits(arguments, module, seed, free)
    elif options.memory_limits or seed % LIMITED_EVERY == 0:
        limits = tight_limits(arguments, module, seed)
    outcome = tools.run([*arguments, *limit_flags(limits)], module)
    if options.disk and not isinstance(outcome, Failure):
        limits.pop("host", None)
        peak = outcome["host_peak_bytes"]
        flags, limits["host"] = disk_flags([*arguments, *limit_flags(limits)], module, seed, peak)
        arguments += flags
        outcome = tools.run([*arguments, *limit_flags(limits)], module)
    arguments += limit_flags(limits)
    for space, limit in limits.items():
        if not isinstance(outcome, Failure) and (peak := outcome[f"{space}_peak_bytes"]) > limit:
            outcome = Failure(0, f"the {space} peak of {peak} bytes exceeds its limit")
    return arguments, outcome


def save(path: Path, arguments: Sequence[str], program: Program, failure: Failure) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    flags = shlex.join(arguments[1:])
    path.write_text(f"// RUN: ferry-run %s {flags}\n// {failure.message}\n{program}")


def check(options: argparse.Namespace, seed: int) -> Figures | str:
    """Returns the statistics of the run, or a line about its failure."""
    program = FAMILIES[options.family].generate(seed)
    arguments, failure = attempt(options, seed, program)
    if not isinstance(failure, Failure):
        return failure
    kind = failure.kind()

    def fails_alike(candidate: Program) -> bool:
        nonlocal arguments, failure
        command, outcome = attempt(options, seed, candidate)
        if not isinstance(outcome, Failure) or outcome.kind() != kind:
            return False
        arguments, failure = command, outcome
        return True

    if options.shrink and failure.status is not None:
        program = shrink(program, fails_alike)
    path = options.failures / f"seed{seed}.hlo"
    save(path, arguments, program, failure)
    return f"{path}: {failure.message}"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ferry-run", default="ferry-run", help="the tool to test")
    parser.add_argument("--ferry-opt", help="the default is the one beside ferry-run")
    parser.add_argument("--family", choices=FAMILIES, default="placed")
    parser.add_argument("--platform", default="host")
    parser.add_argument("--first", type=int, default=1, help="the first seed")
    parser.add_argument("--count", type=int, default=200, help="how many seeds")
    parser.add_argument("--jobs", type=int, default=2)
    parser.add_argument("--failures", type=Path, default=Path("failures"), help="where they go")
    parser.add_argument("--memory-limits", action="store_true", help="limit every module's memory")
    parser.add_argument("--disk", action="store_true", help="run each again with too small a host")
    parser.add_argument(
        "--require-coverage", action="store_true", help="fail if no plan has some kind of decision"
    )
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--print", action="store_true", help="print the first module and stop")
    options = parser.parse_args()
    options.ferry_opt = options.ferry_opt or Path(options.ferry_run).with_name("ferry-opt")
    return options


def main() -> int:
    options = parse_options()
    if options.print:
        print(FAMILIES[options.family].generate(options.first), end="")
        return 0
    seeds = range(options.first, options.first + options.count)
    failed = 0
    kinds = ("disk",) if options.disk else PLAN_KINDS
    used: Counter[str] = Counter()
    with ThreadPoolExecutor(options.jobs) as pool:
        for outcome in pool.map(lambda seed: check(options, seed), seeds):
            if isinstance(outcome, str):
                failed += 1
                print(outcome, flush=True)
            else:
                used.update(kind for kind in kinds if outcome.get("plan", {}).get(kind))
    print(f"{len(seeds) - failed} of {len(seeds)} modules agree with the interpreter")
    print("plans with", ", ".join(f"{kind}: {used[kind]}" for kind in kinds))
    unused = [kind for kind in kinds if options.require_coverage and not used[kind]]
    if unused:
        print(f"error: no plan has {' or '.join(unused)}")
    return 1 if failed or unused else 0


if __name__ == "__main__":
    sys.exit(main())
