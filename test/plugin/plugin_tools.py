"""What these tests share. JAX is imported late, after conftest.py has chosen its platform."""

import os
import subprocess
import sys
import textwrap

MIB = 1 << 20
LIMIT = 16 * MIB


def in_memory(kind):
    import jax

    make = getattr(jax.sharding, "make_single_device_sharding", None)
    return (make or jax.sharding.SingleDeviceSharding)(jax.devices()[0], memory_kind=kind)


def on_cpu(function, *args):
    """What JAX's own back end gives."""
    import jax
    import numpy as np

    with jax.default_device(jax.devices("cpu")[0]):
        return jax.tree.map(np.asarray, jax.jit(function)(*jax.tree.map(np.asarray, args)))


def python(code, *, check=True, **variables):
    """Runs it in a new process, with no settings of Ferry's but these."""
    environment = {
        **os.environ,
        **dict.fromkeys(["FERRY_DEVICE_MEMORY_LIMIT", "FERRY_HOST_MEMORY_LIMIT"], ""),
        **{name: str(value) for name, value in variables.items()},
    }
    command = [sys.executable, "-c", textwrap.dedent(code)]
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert not check or done.returncode == 0, done.stderr
    return done
