"""Measures the fixed costs of JAX on Ferry beside XLA's CPU back end, in one process.

usage: PYTHONPATH=build/python python bench/plugin.py
"""

import lzma
import os
import statistics
import subprocess
import tempfile
import time
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ.update(JAX_PLATFORMS="ferry,cpu", FERRY_PLATFORM="host")

import jax
import jax.numpy as jnp
import numpy as np

PROJECT = Path(__file__).resolve().parents[1]
BACKENDS = ("ferry", "cpu")
CALLS, ROUNDS, SHAPES = 1000, 21, 7

EAGER: dict[str, Callable[[Any], Any]] = {
    "x + 1": lambda x: x + 1,
    "exp": jnp.exp,
    "astype": lambda x: x.astype(jnp.bfloat16),
    "reshape": lambda x: x.reshape(-1),
    "transpose": jnp.transpose,
    "x[1:, 2]": lambda x: x[1:, 2],
    "concatenate": lambda x: jnp.concatenate([x, x]),
    "where": lambda x: jnp.where(x > 0, x, 0),
    "sum": jnp.sum,
    "argmax": lambda x: jnp.argmax(x, 1),
    "matmul": lambda x: jnp.einsum("ij,kj->ik", x, x),
    "cumsum": jnp.cumsum,
    "sort": jnp.sort,
    "softmax": jax.nn.softmax,
}


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def row(name: str, times: dict[str, list[float]], unit: float) -> float:
    ours, theirs = (statistics.median(times[it]) / unit for it in BACKENDS)
    print(f"{name:28}{ours:9.1f}{theirs:9.1f}{ours / theirs:8.2f}")
    return ours / theirs


def cached_call() -> None:
    increment = jax.jit(lambda x: x + 1)
    times: dict[str, list[float]] = {it: [] for it in BACKENDS}
    for _ in range(ROUNDS):  # In turn, so that both meet the same machine.
        for backend in BACKENDS:
            x = increment(jax.device_put(np.zeros(8, np.float32), jax.devices(backend)[0]))
            call = timeit.Timer("increment(x).block_until_ready()", globals=locals())
            times[backend].append(call.timeit(CALLS) / CALLS)
    row("A cached call, us", times, 1e-6)


def first_calls() -> None:
    """Each back end has shapes of its own, so neither gains from the other's tracing."""
    ratios = []
    for number, (name, operation) in enumerate(EAGER.items()):
        times: dict[str, list[float]] = {it: [] for it in BACKENDS}
        for size in range(SHAPES):
            for rows, backend in enumerate(BACKENDS[:: 1 if size % 2 else -1]):
                shape = (20 + 2 * size + rows, 30 + number)
                x = jax.device_put(np.ones(shape, np.float32), jax.devices(backend)[0])
                times[backend].append(seconds(lambda: operation(x).block_until_ready()))  # noqa: B023
        ratios.append(row(f"First call of {name}, ms", times, 1e-3))
    print(f"{'Their geometric mean':46}{statistics.geometric_mean(ratios):8.2f}")


def loading() -> None:
    """Both commands verify the program. Loading on a GPU would add the driver's time to both."""
    tool = PROJECT / "build/bin/ferry-opt"
    limits = ["--target=sm_90a", "--device-memory-limit=23GiB", "--host-memory-limit=120GiB"]
    with tempfile.TemporaryDirectory() as folder:
        module, saved = Path(folder, "finetune.hlo"), Path(folder, "finetune.ferry")
        packed = PROJECT / "test/planning/cases/finetune/full.hlo.xz"
        module.write_bytes(lzma.decompress(packed.read_bytes()))

        def opt(*flags: str | Path) -> float:
            return seconds(lambda: subprocess.check_output([tool, *flags]))

        compiling = opt(module, *limits, "--emit=executable", "-o", saved)
        loaded = opt(saved, "--emit=plan")
        print(
            f"finetune for sm_90a: {compiling:.2f} s to compile, {loaded:.2f} s to load "
            f"({saved.stat().st_size / 2**20:.1f} MiB), a ratio of {loaded / compiling:.3f}"
        )


def main() -> None:
    print(f"JAX {jax.__version__:24}{'Ferry':>9}{'XLA':>9}{'Ratio':>8}")
    cached_call()
    first_calls()
    loading()


if __name__ == "__main__":
    main()
