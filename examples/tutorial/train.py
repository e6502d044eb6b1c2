"""Trains a small language model to count, in plain JAX. docs/tutorial.md runs it on Ferry."""

import argparse
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

Tree = dict[str, Any]


def loss_of(weights: Tree, tokens: jax.Array) -> jax.Array:
    def layer(x: jax.Array, w: jax.Array) -> tuple[jax.Array, None]:
        return x + jnp.tanh(x @ w), None

    x, _ = jax.lax.scan(layer, weights["embedding"][tokens[:-1]], weights["layers"])
    logits = x @ weights["output"]
    chosen = jnp.take_along_axis(logits, tokens[1:, None], axis=1)[:, 0]
    return jnp.mean(jax.nn.logsumexp(logits, axis=1) - chosen)


def train_step(state: Tree, tokens: jax.Array) -> tuple[Tree, jax.Array]:
    """One step of RMSProp, which keeps a running mean of each weight's squared gradient."""
    loss, gradients = jax.value_and_grad(loss_of)(state["weights"], tokens)
    squares = jax.tree.map(lambda s, g: 0.9 * s + 0.1 * g * g, state["squares"], gradients)
    weights = jax.tree.map(
        lambda w, g, s: w - 1e-4 * g / jnp.sqrt(s + 1e-10), state["weights"], gradients, squares
    )
    return {"weights": weights, "squares": squares}, loss


def initial_state(vocabulary: int, width: int, layers: int) -> Tree:
    random = np.random.default_rng(0)

    def normal(scale: float, *shape: int) -> np.ndarray:
        return scale * random.standard_normal(shape, np.float32)

    weights = {
        "embedding": normal(1.0, vocabulary, width),
        "layers": normal(0.1 / width**0.5, layers, width, width),
        "output": normal(1.0 / width**0.5, width, vocabulary),
    }
    return {"weights": weights, "squares": jax.tree.map(np.zeros_like, weights)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens", type=int, default=256, help="in a batch")
    parser.add_argument("--vocabulary", type=int, default=32768)
    parser.add_argument("--width", type=int, default=32)
    parser.add_argument("--layers", type=int, default=4)
    parser.add_argument("--save-hlo", type=Path, help="write the step there instead of training")
    parser.add_argument("--report", action="store_true", help="print Ferry's report at the end")
    settings = parser.parse_args()

    state = initial_state(settings.vocabulary, settings.width, settings.layers)
    tokens = np.arange(settings.tokens + 1, dtype=np.int32) % settings.vocabulary
    lowered = jax.jit(train_step, donate_argnums=0).lower(state, tokens)
    if settings.save_hlo:
        settings.save_hlo.write_text(lowered.as_text("hlo", debug_info=True))
        return

    step = lowered.compile()
    for number in range(3):
        state, loss = step(state, tokens)
        print(f"step {number}: loss {float(loss):.3f}")
    if memory := jax.devices()[0].memory_stats():
        print(f"device peak: {memory['peak_bytes_in_use'] / 2**20:.0f} MiB")
    if settings.report:
        print(step.cost_analysis()["report"])


if __name__ == "__main__":
    main()
