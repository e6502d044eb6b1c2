"""Fits a neural ODE to spirals with Diffrax, and goes on from a checkpoint. Plain JAX."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import diffrax
import equinox as eqx
import jax
import jax.numpy as jnp
import optax

BATCH = 32
OPTIMIZER = optax.adabelief(1e-3)


def solve(field: Any, start: jax.Array) -> jax.Array:
    return diffrax.diffeqsolve(
        diffrax.ODETerm(lambda t, y, args: field(y)),
        diffrax.Tsit5(),
        t0=0,
        t1=2,
        dt0=0.1,
        y0=start,
        saveat=diffrax.SaveAt(ts=jnp.linspace(0, 2, 8)),
        stepsize_controller=diffrax.PIDController(rtol=1e-4, atol=1e-6),
        max_steps=64,
    ).ys


@eqx.filter_jit
def make_batch(key: jax.Array) -> jax.Array:
    spiral = jnp.array([[-0.2, 1.0], [-1.0, -0.2]])
    return jax.vmap(lambda y: solve(lambda y: spiral @ y, y))(jax.random.normal(key, (BATCH, 2)))


@eqx.filter_jit(donate="all")
def step(field: Any, state: Any, paths: jax.Array) -> Any:
    def loss_of(field: Any) -> jax.Array:
        return jnp.mean((jax.vmap(lambda y: solve(field, y))(paths[:, 0]) - paths) ** 2)

    loss, gradients = eqx.filter_value_and_grad(loss_of)(field)
    updates, state = OPTIMIZER.update(gradients, state)
    return eqx.apply_updates(field, updates), state, loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--depth", type=int, default=4)
    parser.add_argument("--steps", type=int, default=10, help="before and after the checkpoint")
    settings = parser.parse_args()
    keys = iter(jax.random.split(jax.random.key(0), 2 * settings.steps))

    def start(seed: int) -> Any:
        field = eqx.nn.MLP(2, 2, settings.width, settings.depth, jnp.tanh, key=jax.random.key(seed))
        return field, OPTIMIZER.init(eqx.filter(field, eqx.is_array))

    def train(field: Any, state: Any) -> Any:
        for _ in range(settings.steps):
            field, state, loss = step(field, state, make_batch(next(keys)))
            print(f"loss {loss:.6f}")
        return field, state

    with tempfile.TemporaryDirectory() as folder:
        eqx.tree_serialise_leaves(Path(folder) / "state.eqx", train(*start(1)))
        train(*eqx.tree_deserialise_leaves(Path(folder) / "state.eqx", start(2)))


if __name__ == "__main__":
    main()
