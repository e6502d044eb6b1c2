"""Trains a small language model with Flax NNX, and goes on from an Orbax checkpoint.

This is plain JAX, as are the scripts beside it. To run it on Ferry:

    JAX_PLATFORMS=ferry FERRY_DEVICE_MEMORY_LIMIT=16MiB python flax_transformer.py
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import orbax.checkpoint as ocp
from flax import nnx

VOCABULARY, LENGTH, BATCH = 512, 64, 8


class Block(nnx.Module):
    def __init__(self, width: int, rngs: nnx.Rngs) -> None:
        self.norms = nnx.List([nnx.LayerNorm(width, rngs=rngs) for _ in range(2)])
        self.attention = nnx.MultiHeadAttention(4, width, decode=False, rngs=rngs)
        self.up = nnx.Linear(width, 4 * width, rngs=rngs)
        self.down = nnx.Linear(4 * width, width, rngs=rngs)
        self.dropout = nnx.Dropout(0.1, rngs=rngs)

    def __call__(self, x: jax.Array, mask: jax.Array) -> jax.Array:
        x += self.attention(self.norms[0](x), mask=mask)
        return x + self.dropout(self.down(nnx.gelu(self.up(self.norms[1](x)))))


class Model(nnx.Module):
    def __init__(self, width: int, layers: int, rngs: nnx.Rngs) -> None:
        self.embed = nnx.Embed(VOCABULARY, width, rngs=rngs)
        self.blocks = nnx.List([Block(width, rngs) for _ in range(layers)])

    def __call__(self, tokens: jax.Array) -> jax.Array:
        x = self.embed(tokens)
        for block in self.blocks:
            x = block(x, nnx.make_causal_mask(tokens))
        return self.embed.attend(x)


@nnx.jit(donate_argnums=(0, 1))
def step(model: Model, optimizer: Any, tokens: jax.Array) -> jax.Array:
    def loss_of(model: Model) -> jax.Array:
        logits = model(tokens[:, :-1])
        return optax.softmax_cross_entropy_with_integer_labels(logits, tokens[:, 1:]).mean()

    loss, gradients = nnx.value_and_grad(loss_of)(model)
    optimizer.update(model, gradients)
    return loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=256)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--steps", type=int, default=10, help="before and after the checkpoint")
    settings = parser.parse_args()
    transform = optax.chain(optax.clip_by_global_norm(1.0), optax.adamw(1e-3))
    data = np.random.default_rng(0)

    def start(seed: int) -> tuple[Model, Any]:
        model = Model(settings.width, settings.layers, nnx.Rngs(seed))
        return model, nnx.Optimizer(model, transform, wrt=nnx.Param)

    def train(model: Model, optimizer: Any) -> None:
        for _ in range(settings.steps):
            tokens = (data.integers(32, size=(BATCH, 1)) + np.arange(LENGTH + 1)) % VOCABULARY
            print(f"loss {step(model, optimizer, tokens):.6f}")

    state = start(0)
    train(*state)
    with tempfile.TemporaryDirectory() as folder, ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(Path(folder) / "state", nnx.state(state))
        checkpointer.wait_until_finished()
        del state
        state = start(1)
        nnx.update(state, checkpointer.restore(Path(folder) / "state", nnx.state(state)))
    train(*state)


if __name__ == "__main__":
    main()
