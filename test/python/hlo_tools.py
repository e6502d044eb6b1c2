"""What these tests share: mostly, ways to take a JAX function through the command-line tools."""

import json
import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from jax.experimental.compute_on import compute_on

import ferry

TOOLS = Path(ferry.__file__).parents[2] / "bin"
PLATFORMS = os.environ.get("FERRY_PLATFORMS", "host,simt").split(",")


def seeds(count):
    """The first few, or those of FERRY_SEEDS, as in 1-500."""
    first, last = map(int, os.environ.get("FERRY_SEEDS", f"1-{count}").split("-"))
    return range(first, last + 1)


def as_host_compute(function):
    """The same function, run on the CPU, with its results on the device."""
    if jax.__version_info__ < (0, 11):
        return compute_on("device_host")(jax.jit(function))
    space = jax.memory.Space.Device
    return compute_on(function, compute_type="device_host", out_memory_spaces=space)


def hlo_of(function, *args, **options):
    lowered = jax.jit(function, keep_unused=True, **options).lower(*args)
    return lowered.compiler_ir("hlo").as_hlo_text(print_large_constants=True)


def opt(text, *flags):
    return subprocess.check_output([TOOLS / "ferry-opt", "-", *flags], input=text, text=True)


def tool(name, *flags, text="", limits="", **variables):
    """Runs it, whether or not it succeeds. `limits` are flags of `ulimit`."""
    command = [sys.executable if name == "python" else TOOLS / name, *flags]
    if limits:
        command = ["bash", "-c", f'ulimit {limits} && exec "$@"', "-", *command]
    return subprocess.run(
        command,
        input=text,
        env=os.environ | {name: str(value) for name, value in variables.items()},
        capture_output=True,
        text=True,
        timeout=120,
    )


def stats(text, *flags, **variables):
    quiet = ["--random-inputs", "--outputs=/dev/null", "--stats=-"]
    done = tool("ferry-run", "-", *quiet, *flags, text=text, **variables)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def plan(folder, text, *flags):
    """What is predicted for an H100."""
    opt(text, "--target=sm_90a", f"--report-json={folder / 'plan.json'}", *flags)
    return json.loads((folder / "plan.json").read_text())


def run(folder, text, arguments, *flags):
    np.savez(folder / "in.npz", *arguments)
    files = [f"--inputs={folder / 'in.npz'}", f"--outputs={folder / 'out.npz'}"]
    subprocess.run([TOOLS / "ferry-run", "-", *files, *flags], input=text, text=True, check=True)
    with np.load(folder / "out.npz") as results:
        return list(results.values())
