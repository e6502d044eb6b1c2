"""One of two processes. It prints a sum over all devices for each line that it reads.

A line gives the size of the array to sum, and the rank that is to fail or else -1. Any further word
shuts `jax.distributed` down while that sum is under way.
"""

import argparse
import sys
import threading
import time

import jax
import numpy as np
from device_tools import mesh_of
from jax.sharding import PartitionSpec as Spec

parser = argparse.ArgumentParser()
parser.add_argument("--coordinator")
parser.add_argument("--process", type=int)
options = parser.parse_args()
place = options.coordinator
jax.distributed.initialize(place, 2, options.process, coordinator_bind_address=place)
mesh = mesh_of("ferry", (jax.device_count(),))
print(jax.local_devices()[0].memory_stats().get("bytes_limit"), flush=True)
may_go_on = threading.Event()
may_go_on.set()


def check(rank, bad):
    may_go_on.wait()
    if rank == bad:
        raise ValueError("no luck")
    return rank


@jax.jit(static_argnums=0)
def total(size, bad):
    def share(bad):
        rank = jax.pure_callback(
            check, jax.ShapeDtypeStruct((), "i4"), jax.lax.axis_index("x"), bad
        )
        return jax.lax.psum(rank + np.zeros(size, "i4"), "x")

    return jax.shard_map(share, mesh=mesh, in_specs=Spec(), out_specs=Spec(), check_vma=False)(bad)


for line in sys.stdin:
    try:
        size, bad, *shuts_down = line.split()
        if shuts_down:
            may_go_on.clear()
        result = total(int(size), int(bad))
        if shuts_down:
            jax.distributed.shutdown()
            time.sleep(3)  # The watchdog asks for news every second.
            may_go_on.set()
        print(np.asarray(result.addressable_data(0))[0], flush=True)
    except jax.errors.JaxRuntimeError as error:
        print(repr(str(error)), flush=True)
