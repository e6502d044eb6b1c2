"""Calibrates this computer, then compares predicted with measured times on the workloads.

usage: PYTHONPATH=build/python python bench/predictions.py [--size cpu] [NAME...]
The calibration goes to a temporary file, and times none of these programs.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
from export import to_hlo
from workloads import WORKLOADS, build

TOOLS = Path(__file__).resolve().parent.parent / "build/bin"
ROUNDS = 3
SECONDS_A_ROUND = 0.3


def report(tool: str, *arguments: object) -> Any:
    """What the tool writes as JSON to standard output, before anything else."""
    command = [TOOLS / tool, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise SystemExit(done.stderr)
    return json.JSONDecoder().raw_decode(done.stdout)[0]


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
        machine = Path(folder) / "machine.json"
        described = report("ferry-run", "--calibrate=-")
        machine.write_text(json.dumps(described))
        defaults = Path(folder) / "defaults.json"
        defaults.write_text(json.dumps({"target": described["target"]}))
        print("| Workload | Measured ms | Predicted, calibrated | Predicted, not calibrated |")
        print("|---|--:|--:|--:|")
        for name, file in files.items():
            calibrated, assumed = (
                report("ferry-opt", file, "--report-json=-", flag)["predicted_ms"]
                for flag in (f"--machine={machine}", f"--machine={defaults}")
            )
            repeat = min(2000, max(3, int(1e3 * SECONDS_A_ROUND / calibrated)))
            flags = [f"--machine={machine}", f"--inputs={file}.npz", f"--repeat={repeat}"]
            measured = statistics.median(
                report("ferry-run", file, "--stats=-", *flags)["run_ms"] for _ in range(ROUNDS)
            )
            ratios = f"{calibrated / measured:.2f} | {assumed / measured:.2f}"
            print(f"| `{name}` | {measured:.3g} | {ratios} |", flush=True)


if __name__ == "__main__":
    main()
