"""Holds the plans of the gpu-size workloads against what offloading has to achieve on an H100."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

MIB = 2**20
# An H100's link: to the device alone, and in each direction when both are busy.
LOAD_BYTES_PER_MS, DUPLEX_BYTES_PER_MS = 49.6e6, 32e6


def plan(name, *flags):
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        module = Path(sys.argv[1], f"{name}.hlo")
        command = ["ferry-opt", module, "--target=sm_90a", f"--report-json={report}", *flags]
        subprocess.run(command, check=True, capture_output=True)
        return json.loads(report.read_text())


train = plan("train_offload")
assert train["device_peak_bytes"] <= 4569 * MIB, train
assert train["predicted_ms"] <= 1.12 * train["predicted_compute_ms"], train
assert 960 * MIB <= train["d2h_bytes"] == train["h2d_bytes"] < 1920 * MIB, train

serial = plan("train_offload", "--no-overlap")
assert serial["d2h_bytes"] == 1920 * MIB, serial
assert serial["predicted_exposed_transfer_ms"] > 70, serial

stream = plan("stream_weights")
assert stream["device_peak_bytes"] <= 900 * MIB, stream
assert stream["h2d_bytes"] == 1152 * MIB, stream
link_ms = stream["h2d_bytes"] / LOAD_BYTES_PER_MS
assert stream["predicted_ms"] <= 1.15 * max(link_ms, stream["predicted_compute_ms"]), stream

# The state crosses once in each direction, both at a time, and beside the backward pass.
adam = plan("adam_offload")
assert adam["device_peak_bytes"] <= 4428 * MIB, adam
assert adam["h2d_bytes"] == adam["d2h_bytes"] == adam["host_peak_bytes"] == 4608 * MIB, adam
assert adam["predicted_ms"] <= 1.2 * adam["h2d_bytes"] / DUPLEX_BYTES_PER_MS, adam

assert plan("adam_on_host")["device_peak_bytes"] <= 4097 * MIB
