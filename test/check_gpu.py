"""Makes every check that needs a GPU. Without one, reports them as skipped.

It needs only the built programs and this tree, so it also runs where Ferry cannot be built.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

SKIPPED = 77  # test/CMakeLists.txt tells CTest that this exit status means a skip.
PROJECT = Path(__file__).resolve().parents[1]
TESTS = PROJECT / "test"

Check = tuple[str, list[object]]

# The script that prints a module, its arguments, and ferry-run's flags.
LIBRARY_SWEEPS = {
    "attention-dnn": (
        "random_attention.py",
        "--seed=5 --count=24 --type=f16 --for-cudnn",
        "--atol=1e-2",
    ),
    "attention-blocks": ("random_attention.py", "--seed=1 --count=60", "--atol=1e-4 --exact-f32"),
    "convolutions": ("random_convolutions.py", "--seed=4 --count=200", "--rtol=0 --exact-f32"),
    "grouped-products": ("ragged_dots.py", "1 60", "--rtol=0"),
}


def has_gpu(runner: Path, platform: str) -> bool:
    module = "ENTRY main { ROOT zero = f32[] constant(0) }"
    command = [str(runner), "-", f"--platform={platform}"]
    return subprocess.run(command, input=module, text=True, capture_output=True).returncode == 0


def sanitized(runner: Path, scratch: Path) -> Path | None:
    """A script that stands in for ferry-run and runs it under NVIDIA's memory checker."""
    cuda = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    tool = shutil.which("compute-sanitizer", path=f"{os.environ['PATH']}:{cuda / 'bin'}")
    if tool is None:
        return None
    (scratch / "tool").symlink_to(Path(tool).resolve())
    (scratch / "runner").symlink_to(runner)
    script = scratch / "sanitized"
    script.write_text(
        '#!/bin/sh\nhere=$(dirname "$0")\n'
        'exec "$(readlink "$here/tool")" --error-exitcode=3 "$here/runner" "$@"\n'
    )
    script.chmod(0o755)
    return script


def checks(options: argparse.Namespace, scratch: Path) -> Iterator[Check]:
    runner = options.tools.resolve() / "ferry-run"
    platform = f"--platform={options.platform}"
    cases = [sys.executable, TESTS / "run_cases.py", platform, "--exact-f32"]
    programs = TESTS / "programs/cases"
    yield "contract", [options.tools / "platform_test", f"--gtest_filter=*/{options.platform}"]
    yield "programs", [*cases, f"--runner={runner}", programs]
    yield "rolled", [*cases, f"--runner={runner}", programs, "--unroll-limit=0", "--chunk-size=256"]
    yield "operations", [*cases, f"--runner={runner}", TESTS / "operations/cases"]
    generator = [sys.executable, TESTS / "differential/run.py", f"--ferry-run={runner}", platform]
    generator += [f"--count={options.seeds}", f"--jobs={os.cpu_count()}"]
    yield "generated", generator
    yield "planned", [*generator, "--family=planned"]
    yield "disk", [*generator, "--disk", "--require-coverage"]
    for name, (script, arguments, flags) in LIBRARY_SWEEPS.items():
        module = scratch / f"{name}.hlo"
        command = [
            sys.executable,
            str(TESTS / "runtime/library/Inputs" / script),
            *arguments.split(),
        ]
        module.write_text(subprocess.check_output(command, text=True))
        yield name, [runner, module, platform, "--random-inputs", "--check", *flags.split()]
    package = options.tools.resolve().parent / "python"
    if (package / "ferry/libferry_pjrt.so").exists():
        variables = [f"PYTHONPATH={package}", f"FERRY_PLATFORM={options.platform}"]
        python = PROJECT / ".venv/bin/python" if (PROJECT / ".venv").exists() else sys.executable
        pytest = ["env", *variables, python, "-m", "pytest", "-q"]
        yield "plugin", [*pytest, TESTS / "plugin"]
        yield "disk-files", [*pytest, TESTS / "python/test_disk.py", "-k", "not many_times"]
    if options.platform == "cuda" and (checker := sanitized(runner, scratch)):
        yield "sanitizer", [*cases, f"--runner={checker}", programs]
    for module in sorted((PROJECT / "bench/hlo").glob("*.hlo")):
        yield f"size-{module.stem}", [runner, module, platform, "--random-inputs"]


def passes(check: Check) -> bool:
    name, command = check
    start = time.monotonic()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, errors="replace")
    verdict = f"FAILED\n{done.stdout}{done.stderr}" if done.returncode else "passed"
    if not done.returncode and "slower" in done.stderr:  # A library was missing or wrong.
        verdict += f", but\n{done.stderr}"
    print(f"{name} ({time.monotonic() - start:.0f} s): {verdict}", flush=True)
    return done.returncode == 0


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run the checks whose names begin so")
    parser.add_argument("--tools", type=Path, default=PROJECT / "build/bin")
    parser.add_argument("--platform", choices=["cuda", "rocm"], default="cuda")
    parser.add_argument("--seeds", type=int, default=100, help="how many generated modules")
    parser.add_argument("--jobs", type=int, default=1, help="checks at once; mind the memory")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prefixes = tuple(options.only or [""])
        chosen = [c for c in checks(options, Path(scratch)) if c[0].startswith(prefixes)]
        if not has_gpu(options.tools / "ferry-run", options.platform):
            print(f"0 passed, 0 failed, {len(chosen)} skipped")
            return SKIPPED
        with ThreadPoolExecutor(options.jobs) as pool:
            passed = sum(pool.map(passes, chosen))
    print(f"{passed} passed, {len(chosen) - passed} failed")
    return 0 if chosen and passed == len(chosen) else 1


if __name__ == "__main__":
    sys.exit(main())
