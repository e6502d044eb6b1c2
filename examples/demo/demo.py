"""Runs a training step of a small transformer as it is, and with its activations offloaded.

usage: demo.py FERRY_RUN
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

MIB = 2**20


def run(ferry_run: str, name: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        stats = Path(scratch, "stats.json")
        module = Path(__file__).with_name(f"{name}.hlo")
        command = [ferry_run, str(module), "--random-inputs", "--repeat=3", f"--stats={stats}"]
        summary = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
        return dict(json.loads(stats.read_text()), loss=summary.splitlines()[0].split()[-1])


def main() -> None:
    plain, offloaded = (run(sys.argv[1], name) for name in ("train", "train_offload"))
    print(f"\n{'':20}{'on the device':>15}{'offloaded':>15}")
    print(f"{'loss':20}{plain['loss']:>15}{offloaded['loss']:>15}")
    for title, key, unit in [
        ("step time, ms", "run_ms", 1),
        ("device memory, MiB", "device_peak_bytes", MIB),
        ("host memory, MiB", "host_peak_bytes", MIB),
        ("to the host, MiB", "d2h_bytes", MIB),
        ("to the device, MiB", "h2d_bytes", MIB),
    ]:
        print(f"{title:20}{plain[key] / unit:15.1f}{offloaded[key] / unit:15.1f}")
    saved = plain["device_peak_bytes"] - offloaded["device_peak_bytes"]
    print(
        f"\nOffloading three activations a layer, and recomputing the others from them, saved "
        f"{saved / MIB:.1f} MiB of device memory ({saved / plain['device_peak_bytes']:.0%})."
    )


if __name__ == "__main__":
    main()
