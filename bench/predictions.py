"""Calibrates this computer, then compares predicted with measured times on the workloads.

usage: PYTHONPATH=build/python python bench/predictions.py [--size cpu] [NAME...]
The calibration goes to a temporary file, and times none of these programs. Each round calibrates
anew, since a shared computer's speed drifts.
"""

import argparse
import json
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from export import to_hlo
from workloads import WORKLOADS, build

TOOLS = Path(__file__).resolve().parent.parent / "build/bin"
ROUNDS = 5
SECONDS_A_ROUND = 0.3


def report(tool: str, *arguments: object) -> Any:
    """What the tool writes as JSON to standard output, before anything else."""
    command = [str(it) for it in (TOOLS / tool, *arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return json.JSONDecoder().raw_decode(done.stdout)[0]


def times(file: Path, machine: Path, defaults: Path) -> tuple[float, float, float]:
    """Measured, and predicted with each description."""
    calibrated, assumed = (
        report("ferry-opt", file, "--report-json=-", f"--machine={it}")["predicted_ms"]
        for it in (machine, defaults)
    )
    repeat = min(2000, max(3, int(1e3 * SECONDS_A_ROUND / calibrated)))
    flags = [f"--machine={machine}", f"--inputs={file}.npz", f"--repeat={repeat}"]
    return report("ferry-run", file, "--stats=-", *flags)["run_ms"], calibrated, assumed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(WORKLOADS))
    parser.add_argument("--size", default="cpu")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder) / name for name in options.names}
        for name, file in files.items():
            program = build(name, options.size)
            file.write_text(to_hlo(program))
            np.savez(file, *jax.tree.leaves(program.inputs()))
        machine, defaults = Path(folder) / "machine.json", Path(folder) / "defaults.json"
        rounds = []
        for _ in range(ROUNDS):
            described = report("ferry-run", "--calibrate=-")
            machine.write_text(json.dumps(described))
            defaults.write_text(json.dumps({"target": described["target"]}))
            rounds.append([times(it, machine, defaults) for it in files.values()])
    print("| Workload | Measured ms | Calibrated | Its range | Not calibrated |")
    print("|---|--:|--:|--:|--:|")
    for name, (measured, *predicted) in zip(files, np.transpose(rounds, (1, 2, 0)), strict=True):
        calibrated, assumed = (it / measured for it in predicted)
        print(
            f"| `{name}` | {np.median(measured):.3g} | {np.median(calibrated):.2f} | "
            f"{calibrated.min():.2f} to {calibrated.max():.2f} | {np.median(assumed):.2f} |"
        )


if __name__ == "__main__":
    main()
