"""Plans and runs modules under memory limits. The first argument names the check."""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import models

GIB = 2**30
SWEEP_STEPS = 4


def figures(tool: str, output_flag: str, module: str, *flags: str) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "figures.json")
        command = [tool, "-", f"{output_flag}={output}", *flags]
        subprocess.run(command, input=module, text=True, stdout=subprocess.DEVNULL, check=True)
        return json.loads(output.read_text())


def plan(module: str, *flags: str) -> Any:
    return figures("ferry-opt", "--report-json", module, *flags)


def refusal(module: str, limit: int, *flags: str) -> int:
    """The smallest limit, according to the error that `limit` has to give."""
    command = ["ferry-opt", "-", "--emit=optimized", f"--device-memory-limit={limit}", *flags]
    done = subprocess.run(command, input=module, text=True, capture_output=True, check=False)
    found = re.search(r"smallest limit that Ferry can meet is (\d+) bytes", done.stderr)
    assert done.returncode == 1, done.stderr
    assert found, done.stderr
    return int(found[1])


def sweep(name: str, *flags: str) -> None:
    """From the smallest limit up, the values are right and the measured peak is within it."""
    generators = {"mlp": (models.mlp, 12), "transformer": (models.transformer, 2)}
    if name in generators:
        generate, layers = generators[name]
        module = generate("f32", layers, (2, 32, 8))
    else:
        module = Path(name).read_text()
    most = plan(module, *flags)["device_peak_bytes"]
    least = refusal(module, 0, *flags)
    assert least < most, (least, most)
    assert refusal(module, least - 1, *flags) == least
    for step in range(SWEEP_STEPS):
        limit = least + (most - least) * step // SWEEP_STEPS
        run = ["--platform=host", "--random-inputs", "--check", f"--shuffle={step}", *flags]
        measured = figures("ferry-run", "--stats", module, f"--device-memory-limit={limit}", *run)
        assert measured["device_peak_bytes"] <= limit, (limit, measured)


def plan_within(module: str, limit: int, *flags: str) -> Any:
    planned = plan(module, "--target=sm_90a", f"--device-memory-limit={limit}", *flags)
    assert planned["device_peak_bytes"] <= limit, planned
    return planned


def scan(folder: str) -> None:
    """The plan for `train` is as fast as the one written by hand."""
    train = Path(folder, "train.hlo").read_text()
    by_hand = plan(Path(folder, "train_remat.hlo").read_text(), "--target=sm_90a")
    assert plan_within(train, 5 * GIB)["predicted_ms"] <= by_hand["predicted_ms"]
    without_host = plan_within(train, 5 * GIB, "--host-memory-limit=0")
    assert without_host["host_peak_bytes"] == 0, without_host
    assert without_host["predicted_ms"] <= 1.02 * by_hand["predicted_ms"], without_host


def unrolled() -> None:
    """A third of the memory costs less than one more forward pass, or a third of the time."""
    tokens = (32, 1024, 1024)
    for module in (models.mlp("bf16", 48, tokens), models.transformer("bf16", 12, tokens)):
        free = plan(module, "--target=sm_90a")
        planned = plan_within(module, free["device_peak_bytes"] // 3)
        assert planned["predicted_ms"] <= free["predicted_ms"] * 4 / 3, (planned, free)


def replay(name: str, *flags: str) -> None:
    """Carrying out a printed plan gives the program that making it did."""
    module = Path(name).read_text()

    def emit(stage: str, *more: str) -> str:
        command = ["ferry-opt", "-", f"--emit={stage}", *flags, *more]
        return subprocess.check_output(command, input=module, text=True)

    limit = f"--device-memory-limit={refusal(module, 0, *flags) * 5 // 4}"
    with tempfile.TemporaryDirectory() as scratch:
        saved = Path(scratch, "plan.json")
        saved.write_text(emit("plan", limit))
        assert emit("plan", f"--plan={saved}") == saved.read_text()
        assert plan(module, *flags, f"--plan={saved}") == plan(module, *flags, limit)


if __name__ == "__main__":
    checks: dict[str, Any] = {it.__name__: it for it in (sweep, scan, unrolled, replay)}
    checks[sys.argv[1]](*sys.argv[2:])
