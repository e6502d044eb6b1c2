"""Trains a convolutional classifier with Equinox, and goes on from a checkpoint. Plain JAX."""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
import optax

SIDE, CLASSES, BATCH = 16, 10, 32
OPTIMIZER = optax.adam(optax.warmup_cosine_decay_schedule(1e-4, 1e-3, 2, 100))


class Classifier(eqx.Module):
    convolutions: list[eqx.nn.Conv2d]
    norm: eqx.nn.GroupNorm
    head: eqx.nn.MLP

    def __init__(self, width: int, key: jax.Array) -> None:
        keys = jax.random.split(key, 3)
        self.convolutions = [
            eqx.nn.Conv2d(1, 16, 3, padding=1, key=keys[0]),
            eqx.nn.Conv2d(16, 16, 3, stride=2, padding=1, key=keys[1]),
        ]
        self.norm = eqx.nn.GroupNorm(4, 16)
        self.head = eqx.nn.MLP(4 * SIDE * SIDE, CLASSES, width, 3, jax.nn.silu, key=keys[2])

    def __call__(self, image: jax.Array) -> jax.Array:
        for convolution in self.convolutions:
            image = jax.nn.silu(convolution(image))
        return self.head(self.norm(image).ravel())


@eqx.filter_jit(donate="all")
def step(model: Classifier, state: Any, images: jax.Array, labels: jax.Array) -> Any:
    def loss_of(model: Classifier) -> jax.Array:
        logits = jax.vmap(model)(images)
        return optax.softmax_cross_entropy_with_integer_labels(logits, labels).mean()

    loss, gradients = eqx.filter_value_and_grad(loss_of)(model)
    updates, state = OPTIMIZER.update(gradients, state)
    return eqx.apply_updates(model, updates), state, loss


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--width", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=10, help="before and after the checkpoint")
    settings = parser.parse_args()
    data = np.random.default_rng(0)
    patterns = data.normal(size=(CLASSES, 1, SIDE, SIDE))

    def start(seed: int) -> Any:
        model = Classifier(settings.width, jax.random.key(seed))
        return model, OPTIMIZER.init(eqx.filter(model, eqx.is_array))

    def train(model: Classifier, state: Any) -> Any:
        for _ in range(settings.steps):
            labels = data.integers(CLASSES, size=BATCH)
            images = patterns[labels] + 2 * data.normal(size=(BATCH, 1, SIDE, SIDE))
            model, state, loss = step(model, state, jnp.asarray(images), jnp.asarray(labels))
            print(f"loss {loss:.6f}")
        return model, state

    with tempfile.TemporaryDirectory() as folder:
        eqx.tree_serialise_leaves(Path(folder) / "state.eqx", train(*start(0)))
        like = eqx.filter_eval_shape(start, 1)
        train(*eqx.tree_deserialise_leaves(Path(folder) / "state.eqx", like))


if __name__ == "__main__":
    main()
