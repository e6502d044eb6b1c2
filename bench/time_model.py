"""Times one model of models.py in one way, within its limits, and prints a line of JSON.

ferry      The model as it is.
by_hand    XLA on the model of by_hand.py.
automatic  XLA on the model as it is, told to fit it and allowed to offload.

Each gets the same random arguments, which go to their homes one array at a time. Size full needs
an NVIDIA card, and the others run on the CPU with no limit.
"""

import argparse
import json
import math
import os
import re
import statistics
import subprocess
import time
import zlib
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from by_hand import BY_HAND, Placed, on_device
from models import GIB, MODELS, Model, Step, draw
from workloads import sharding

Figures = dict[str, Any]

CONTENDERS = ("ferry", "by_hand", "automatic")
OVERLAP_FLAGS = (
    "--xla_gpu_enable_latency_hiding_scheduler=true --xla_gpu_enable_pipelined_host_offloading=true"
)
PERIOD = 65521  # A prime, so that no two rows of a matrix are alike.
TIMED_SECONDS = 2  # No further call starts after this.


def make_leaf(path: Any, leaf: Any) -> Any:
    """Repeats a short random sequence, which is as fast as a copy.

    A stack of layers gets the values that the layers would get one by one.
    """
    name = jax.tree_util.keystr(path)
    layer = re.search(r"(?<=\['layers'\])\[(\d+)\]", name)
    if layer:
        name = name[: layer.start()] + name[layer.end() :]
    pool = draw(np.random.default_rng(zlib.crc32(name.encode())), name, leaf, (PERIOD,))
    skipped = int(layer[1]) * leaf.size if layer else 0
    return np.resize(np.roll(pool, -skipped), leaf.shape)


def make_arguments(step: Step, place: Callable[[int, Any], Any]) -> list[Any]:
    leaves, tree = jax.tree_util.tree_flatten_with_path(step.args)
    given = dict(step.timed_with)

    def make(path: Any, leaf: Any) -> Any:
        number = path[0].idx
        return np.asarray(given[number], leaf.dtype) if number in given else make_leaf(path, leaf)

    return list(tree.unflatten(place(i, make(*it)) for i, it in enumerate(leaves)))


def time_calls(step: Step, call: Callable[..., Any], args: list[Any]) -> Figures:
    """The first call only warms up.

    `norms` lets contenders be compared. For each of the first two calls, it has the norm of the
    first result that replaces no donated argument.
    """
    times: list[float] = []
    norms: list[float] = []
    while len(times) < 100 and sum(times[1:]) < TIMED_SECONDS:
        start = time.perf_counter()
        results = jax.block_until_ready(call(*args))
        times.append(time.perf_counter() - start)
        for i in step.donate:
            args[i] = results[i]
        norms.append(float(np.linalg.norm(np.asarray(results[len(step.donate)], np.float64))))
        del results
    return {"run_ms": 1e3 * statistics.median(times[1:]), "norms": norms[:2]}


def disagreement(runs: dict[str, Figures]) -> Figures:
    """The largest relative difference of a peer's norms from Ferry's, if any two have run."""
    ours, *theirs = (runs.get(it, {}).get("norms") for it in CONTENDERS)
    errors = [np.abs(np.divide(ours, it) - 1) for it in theirs if ours and it]
    return {"error": float(np.max(errors))} if errors else {}


def time_ferry(model: Model, size: str) -> Figures:
    import ferry

    jax.config.update("jax_platforms", "cpu")  # It only traces, and must leave the card alone.
    step = model.build(size)
    options: dict[str, Any] = {"device": "host"}
    if size == "full":
        limits = {"device_memory_limit": model.device_gib, "host_memory_limit": model.host_gib}
        options = {"device": "cuda"} | {name: gib * GIB for name, gib in limits.items()}
    jitted = ferry.jit(step.fn, donate_argnums=step.donate, **options)
    start = time.perf_counter()
    jitted.compile(*step.args)
    compile_ms = 1e3 * (time.perf_counter() - start)
    shapes, tree = jax.tree.flatten(step.args)

    def place(i: int, value: Any) -> Any:
        args = tree.unflatten([*shapes[:i], value, *shapes[i + 1 :]])
        return jax.tree.leaves(jitted.place(*args))[i]

    figures = time_calls(step, jitted, make_arguments(step, place))
    stats = jitted.stats()
    counts = ("device_peak_bytes", "host_peak_bytes", "h2d_bytes", "d2h_bytes")
    figures |= {it: getattr(stats, it) for it in counts}
    report = jitted.report()
    (predicted,) = re.findall(r"Predicted time: (\S+) ms", report)
    return figures | {"compile_ms": compile_ms, "predicted_ms": float(predicted), "report": report}


def limit_xla(model: Model, flags: str) -> None:
    """Before JAX opens the card. The allocator enforces the limit, and the compiler aims at it."""
    query = ["nvidia-smi", "--id=0", "--query-gpu=memory.total", "--format=csv,noheader,nounits"]
    share = model.device_gib * 1024 / int(subprocess.check_output(query, text=True))
    os.environ["XLA_CLIENT_MEM_FRACTION"] = str(share)
    os.environ["XLA_PJRT_GPU_HOST_MEMORY_LIMIT_GB"] = str(model.host_gib)
    aim = f"--xla_gpu_memory_limit_slop_factor={math.floor(95 * share)}"
    os.environ["XLA_FLAGS"] = f"{os.environ.get('XLA_FLAGS', '')} {aim} {flags}"


def time_xla(placed: Placed) -> Figures:
    step = placed.step
    shardings = jax.tree.map(sharding, jax.tree.broadcast(placed.spaces, step.args))
    homes = jax.tree.leaves(shardings)
    results = [None] * len(jax.eval_shape(step.fn, *typed(placed)))
    for i in step.donate:
        results[i] = shardings[i]
    jitted = jax.jit(step.fn, out_shardings=tuple(results), donate_argnums=step.donate)
    start = time.perf_counter()
    compiled = jitted.lower(*typed(placed)).compile()
    compile_ms = 1e3 * (time.perf_counter() - start)
    args = make_arguments(
        step, lambda i, value: jax.block_until_ready(jax.device_put(value, homes[i]))
    )
    return time_calls(step, compiled, args) | {"compile_ms": compile_ms}


def typed(placed: Placed) -> Any:
    """The arguments as shapes whose types say where they are. That takes a named sharding."""
    mesh = jax.sharding.Mesh(np.array(jax.devices()[0]), ())

    def at(space: str, arg: Any) -> Any:
        home = jax.NamedSharding(mesh, jax.sharding.PartitionSpec(), memory_kind=space)
        return jax.tree.map(lambda x: x.update(sharding=home), arg)

    return jax.tree.map(at, placed.spaces, placed.step.args)


def measure(name: str, size: str, contender: str) -> Figures:
    model = MODELS[name]
    if contender == "ferry":
        return time_ferry(model, size)
    jax.config.update("jax_platforms", "cuda" if size == "full" else "cpu")
    is_automatic = contender == "automatic"
    if size == "full":
        offloading = " --xla_gpu_enable_host_memory_offloading=true" * is_automatic
        limit_xla(model, OVERLAP_FLAGS + offloading)
    if not is_automatic:
        return time_xla(BY_HAND[name](size))
    jax.config.update("jax_memory_fitting_level", "O3")
    return time_xla(on_device(model.build(size)))


def main() -> None:
    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("size", choices=["tiny", "small", "full"])
    parser.add_argument("name", choices=list(MODELS))
    parser.add_argument("contender", choices=CONTENDERS)
    options = parser.parse_args()
    print(json.dumps(measure(options.name, options.size, options.contender)))


if __name__ == "__main__":
    main()
