"""What these tests share: meshes, reports, and running Python in a new process."""

import os
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
from jax.sharding import Mesh

BENCH = Path(__file__).parents[2] / "bench"


def mesh_of(backend, shape, order=range(4)):
    devices = np.array(jax.devices(backend))[list(order)[: int(np.prod(shape))]]
    return Mesh(devices.reshape(shape), tuple("xy"[: len(shape)]))


def report_of(function, *args):
    return function.lower(*args).compile().cost_analysis()["report"]


def environment(**variables):
    path = os.pathsep.join(
        [os.environ.get("PYTHONPATH", ""), str(BENCH), str(Path(__file__).parent)]
    )
    return os.environ | {"PYTHONPATH": path} | {k: str(it) for k, it in variables.items()}


def python(*arguments, check=True, **variables):
    command = [sys.executable, *map(str, arguments)]
    done = subprocess.run(
        command, env=environment(**variables), capture_output=True, text=True, timeout=900
    )
    assert not check or done.returncode == 0, done.stdout + done.stderr
    return done
