"""Measures a cached `ferry.jit` call of a trivial function, beside `jax.jit`.

usage: PYTHONPATH=build/python python bench/call_overhead.py [PLATFORM]
"""

import statistics
import sys
import timeit
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import ferry

CALLS = 1000


def microseconds(function: Callable[[Any], Any], argument: Any) -> float:
    """The median over batches of calls, each of which waits for its result."""
    function(argument)
    times = timeit.repeat(lambda: function(argument).block_until_ready(), number=CALLS, repeat=21)
    return statistics.median(times) / CALLS * 1e6


def main() -> None:
    def increment(x: Any) -> Any:
        return x + 1

    device = ferry.get_device(sys.argv[1] if len(sys.argv) > 1 else "host")
    compiled = ferry.jit(increment, device=device)
    x = np.zeros(8, np.float32)
    print(device)
    for name, function, argument in [
        ("ferry.jit, on an earlier result", compiled, compiled(x)),
        ("ferry.jit, on a NumPy array", compiled, x),
        ("jax.jit, on an earlier result", jax.jit(increment), jax.device_put(x)),
    ]:
        print(f"{name:34}{microseconds(function, argument):6.1f} us")


if __name__ == "__main__":
    main()
