"""Fine-tuning on a mesh. As a program, prints one card's share of the 70B model, for ferry-opt.

usage: PYTHONPATH=build/python python bench/sharded.py CARDS >share.hlo
"""

import argparse
import dataclasses
from typing import Any

import jax
import models
import numpy as np
from jax.sharding import Mesh, NamedSharding
from jax.sharding import PartitionSpec as Spec

# These sum over the axis that tensor parallelism cuts, and the others produce it.
SUMMING = ("w_o", "w_down", "embedding")


def make_mesh(data: int, model: int) -> Mesh:
    """Parameters are cut along both axes, and gathered along `data`, which also cuts the batch."""
    return Mesh(np.array(jax.devices()[: data * model]).reshape(data, model), ("data", "model"))


def spec_of(path: Any, leaf: Any) -> Spec:
    name = jax.tree_util.keystr(path)
    if "w_" not in name and "embedding" not in name:
        return Spec()
    axes = ("model", "data") if any(it in name for it in SUMMING) else ("data", "model")
    return Spec(*[None] * (leaf.ndim - 2), *axes)


def shardings_of(step: models.Step, mesh: Mesh) -> tuple[Any, ...]:
    state = jax.tree_util.tree_map_with_path(
        lambda path, leaf: NamedSharding(mesh, spec_of(path, leaf)), step.args[:2]
    )
    return *state, NamedSharding(mesh, Spec("data"))


def finetuning(c: models.Llama, mesh: Mesh, stacked: bool, batch: int, length: int) -> models.Step:
    """The step of models.py, with a constraint that cuts its activations along the batch."""

    def by_batch(x: Any) -> Any:
        return jax.lax.with_sharding_constraint(x, NamedSharding(mesh, Spec("data")))

    return models.finetuning(
        dataclasses.replace(c, constrain=by_batch), models.F32, stacked, batch, length
    )


def jit(step: models.Step, mesh: Mesh, **options: Any) -> Any:
    given = shardings_of(step, mesh)
    results = (*given[:2], NamedSharding(mesh, Spec()))
    return jax.jit(
        step.fn, in_shardings=given, out_shardings=results, donate_argnums=step.donate, **options
    )


def main() -> None:
    import ferry

    formatter = argparse.RawDescriptionHelpFormatter
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=formatter)
    parser.add_argument("cards", type=int)
    parser.add_argument("--tensor-parallel", type=int, default=1, help="cards in each such group")
    parser.add_argument("--sequences", type=int, default=2, help="of 4096 tokens, for each card")
    parser.add_argument("--python-loop", action="store_true", help="in place of a scan of layers")
    options = parser.parse_args()
    jax.config.update("jax_platforms", "cpu")  # It only traces.
    jax.config.update("jax_num_cpu_devices", options.cards)
    mesh = make_mesh(options.cards // options.tensor_parallel, options.tensor_parallel)
    batch = options.cards * options.sequences
    step = finetuning(models.LLAMA_70B, mesh, not options.python_loop, batch, 4096)
    print(ferry.partitioned_hlo(jit(step, mesh).lower(*step.args)))


if __name__ == "__main__":
    main()
