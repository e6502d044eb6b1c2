"""Builds, tests and lints only what a change touches. `.ci/run` is the whole check."""

import argparse
import os
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]
TOOLS = ["ferry-opt", "ferry-run"]
VENV = ".venv/bin"

# The GoogleTest programs, by the folder of test/ that each is built from.
UNIT_TESTS = dict(
    match[::-1]
    for match in re.findall(
        r"^ferry_unit_tests\((\S+) (\S+)", (PROJECT / "test/CMakeLists.txt").read_text(), re.M
    )
)

PROGRAMS = "programs/host.test"
PLANS = f"passes/apply passes/schedule planning overlap {PROGRAMS}"
# What covers each part of the tree: folders and files of test/. The longest prefix counts. A path
# with none, such as a file of the build, takes all the tests.
COVERAGE = {
    "ir/": f"ir operations/host.test operations/reference.test {PROGRAMS}",
    "passes/": f"passes planning overlap quantization {PROGRAMS}",
    "passes/apply/": PLANS,
    "passes/attention/": "passes/attention python/test_attention.py",
    "passes/collectives/": "passes/collectives devices/test_collectives.py",
    "passes/expand/": "passes/expand quantization operations/host.test",
    "passes/fusion/": f"passes/fusion codegen operations/host.test {PROGRAMS}",
    "passes/library/": "passes/library runtime/library quantization",
    "passes/placement/": f"passes/placement {PROGRAMS}",
    "passes/planning/": PLANS,
    "passes/schedule/": PLANS,
    "passes/simplify/": f"passes/simplify operations/host.test {PROGRAMS}",
    "passes/simplify/updates/": "passes/simplify python/test_updates.py",
    "runtime/": f"runtime api {PROGRAMS}",
    "runtime/checks/": f"runtime/execution {PROGRAMS}",
    "runtime/collectives/": "runtime/platforms api devices",
    "runtime/disk/": "runtime/execution planning/disk.hlo python/test_disk.py",
    "runtime/ordering/": f"runtime/execution {PROGRAMS}",
    "runtime/program/": f"runtime api compatibility {PROGRAMS}",
    "runtime/residence/": "runtime/execution plugin/test_residence.py",
    "codegen/": "codegen operations programs workloads",
    "codegen/spilling/": "planning/disk.hlo planning/disk_goals.test python/test_disk.py",
    "api/": "api compatibility tools",
    "api/arrays/": "tools quantization/npz.hlo python/test_input_files.py",
    "api/c/": "compatibility python/test_compile.py",
    "api/calibration/": "python/test_machines.py",
    "api/machine/": "api python/test_machines.py",
    "api/pjrt/": "plugin",
    "api/report/": "planning compatibility docs",
    "api/search/": f"api {PLANS}",
    "tools/": "tools compatibility",
    "python/": "python compatibility",
    "bench/": "python/test_bench.py",
    "examples/": "docs tools/demo.test python/test_examples.py",
    "examples/jax/": "plugin/test_training_scripts.py",
    "docs/": "docs",
    "README.md": "docs",
    "test/check_change.py": "tools/check_change.test",
    "test/check_includes.py": "tools/check_includes.test",
    "test/check_tidy.py": "tools/check_tidy.test",
}

Command = list[str]


def git(*arguments: str) -> list[str]:
    result = subprocess.run(["git", *arguments], stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.returncode)  # git has said why.
    return result.stdout.split("\0")[:-1]


def changed_since(base: str) -> list[str]:
    edited = git("diff", "-z", "--name-only", "--no-renames", "--merge-base", base, "--")
    return sorted({*edited, *git("ls-files", "-z", "--others", "--exclude-standard")})


def is_test(path: Path) -> bool:
    return not {"Inputs", "cases"} & set(path.parts) and (
        path.suffix in (".hlo", ".test") or path.match("test_*.py") or path.match("*_test.cc")
    )


def tests_in(parts: Iterable[Path]) -> set[Path]:
    return {it for part in parts for it in (part, *part.rglob("*")) if it.is_file() and is_test(it)}


def tests_for(changed: str) -> set[Path] | None:
    """None stands for all of them."""
    if prefixes := [it for it in COVERAGE if changed.startswith(it)]:
        return tests_in(Path("test", it) for it in COVERAGE[max(prefixes, key=len)].split())
    path = Path(changed)
    if path.parts[0] != "test":
        return None
    if is_test(path):
        return tests_in([path])
    # Data and helpers serve the nearest folder that has tests.
    return next(filter(None, (tests_in([it]) for it in path.parents[:-2])), None)


def test_commands(tests: set[Path]) -> list[Command]:
    def named(*suffixes: str) -> list[str]:
        return sorted(str(it) for it in tests if it.suffix in suffixes)

    programs = [
        program
        for folder, program in UNIT_TESTS.items()
        if any(it.startswith(f"test/{folder}/") for it in named(".cc"))
    ]
    lit, scripts = named(".hlo", ".test"), named(".py")
    targets = programs + (TOOLS if lit or scripts else []) + (["ferry_python"] if scripts else [])
    commands = [["ninja", "-C", "build", *targets]] if targets else []
    commands += [[f"build/bin/{it}", "--gtest_brief=1"] for it in programs]
    if lit:
        commands.append(["lit", "-sv", *(f"build/{it}" for it in lit)])
    # Each suite sets JAX up in its own way, and so needs a process of its own.
    for folder in sorted({Path(it).parent for it in scripts}):
        files = [it for it in scripts if Path(it).parent == folder]
        commands.append([f"{VENV}/python", "-m", "pytest", "-q", *files])
    return commands


def lint_commands(changed: list[str]) -> list[Command]:
    def present(*suffixes: str) -> list[str]:
        return [it for it in changed if it.endswith(suffixes) and Path(it).is_file()]

    commands = [[f"{VENV}/python", "test/check_includes.py"]]
    if scripts := present(".py", ".pyi"):
        commands += [
            [f"{VENV}/ruff", "format", "--check", *scripts],
            [f"{VENV}/ruff", "check", *scripts],
            [f"{VENV}/mypy"],
        ]
    if sources := present(".h", ".c", ".cc"):
        commands.append(["clang-format-22", "--dry-run", "-Werror", *sources])
        # A header is checked through the source file of its name.
        stems = "|".join(re.escape(str(Path(it).resolve().with_suffix(""))) for it in sources)
        commands.append(["run-clang-tidy-22", "-p", "build", "-quiet", rf"^({stems})\.cc?$"])
    return commands


def commands_for(changed: list[str]) -> list[Command]:
    selections = [tests_for(it) for it in changed]
    if None in selections:
        return [["./dev", "test"], ["./dev", "lint"]]
    return test_commands(set().union(*filter(None, selections))) + lint_commands(changed)


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev check", description=__doc__)
    parser.add_argument("files", nargs="*", help="take these as the change, and do not ask git")
    parser.add_argument("--since", default="HEAD", metavar="COMMIT", help="by default, HEAD")
    parser.add_argument("--dry-run", action="store_true", help="only print the commands")
    options = parser.parse_args()
    os.chdir(PROJECT)
    named = [*options.files, *(f"test/{it}" for row in COVERAGE.values() for it in row.split())]
    if missing := [it for it in named if not Path(it).exists()]:
        sys.exit(f"There is no {missing[0]}.")
    changed = [os.path.relpath(it) + "/" * Path(it).is_dir() for it in options.files]
    changed = changed or changed_since(options.since)
    if not changed:
        sys.exit(f"Nothing has changed since {options.since}. Try --since=HEAD~ or --since=main.")
    os.environ["PYTHONPATH"] = str(PROJECT / "build/python")
    os.environ["XDG_CONFIG_HOME"] = str(PROJECT / "build/test/none")  # No calibration.
    for command in commands_for(changed):
        line = shlex.join(command)
        print(line if options.dry_run else f"+ {line:.96}", flush=True)
        if not options.dry_run and (status := subprocess.run(command, check=False).returncode):
            sys.exit(status)


if __name__ == "__main__":
    main()
