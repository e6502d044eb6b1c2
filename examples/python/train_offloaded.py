"""Trains a small language model on bytes with Optax, whose state stays in host memory.

Prints its loss beside that of the same training under `jax.jit`.
"""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jax
import numpy as np
import optax
import transformer

import ferry

OPTIMIZER = optax.chain(
    optax.clip_by_global_norm(1.0),
    optax.adamw(optax.warmup_cosine_decay_schedule(1e-3, 1e-2, 10, 1000)),
)


@dataclass(frozen=True)
class Size:
    layers: int = 2
    width: int = 32
    heads: int = 2
    batch: int = 4
    length: int = 32


def initial_weights(size: Size) -> tuple[transformer.Weights, transformer.Weights]:
    rng, d = np.random.default_rng(0), size.width

    def normal(*shape: int) -> Any:
        return 0.02 * rng.standard_normal(shape, np.float32)

    def with_bias(name: str, weight: Any, *shape: int) -> transformer.Weights:
        return {f"{name}.weight": weight, f"{name}.bias": np.zeros(shape, np.float32)}

    shared = {"wte.weight": normal(256, d), "wpe.weight": normal(size.length, d)}
    shared |= with_bias("ln_f", np.ones(d, np.float32), d)
    layers: transformer.Weights = {}
    for name in ("ln_1", "ln_2"):
        layers |= with_bias(name, np.ones((size.layers, d), np.float32), size.layers, d)
    for name, rows, columns in [
        ("attn.c_attn", d, 3 * d),
        ("attn.c_proj", d, d),
        ("mlp.c_fc", d, 4 * d),
        ("mlp.c_proj", 4 * d, d),
    ]:
        layers |= with_bias(name, normal(size.layers, rows, columns), size.layers, columns)
    return shared, layers


def step(weights: Any, state: Any, tokens: Any, heads: int) -> tuple[Any, Any, Any]:
    def loss_of(weights: Any) -> Any:
        scores = transformer.logits(weights[0], weights[1], tokens[:, :-1], heads)
        return optax.softmax_cross_entropy_with_integer_labels(scores, tokens[:, 1:]).mean()

    loss, gradients = jax.value_and_grad(loss_of)(weights)
    updates, state = OPTIMIZER.update(gradients, state, weights)
    return optax.apply_updates(weights, updates), state, loss


def offloaded_step(**options: Any) -> ferry.JitFunction:
    def fetch_and_step(weights: Any, state: Any, tokens: Any, heads: int) -> Any:
        return step(weights, jax.device_put(state, jax.memory.Space.Device), tokens, heads)

    return ferry.jit(
        fetch_and_step,
        in_shardings=("device", "pinned_host", "device"),
        out_shardings=("device", "pinned_host", "device"),
        donate_argnums=(0, 1),
        static_argnums=3,
        **options,
    )


def train(compiled_step: Callable[..., Any], size: Size, text: bytes, steps: int) -> list[float]:
    """Gives each step's loss."""
    data = np.frombuffer(text, np.uint8).astype(np.int32)
    rng = np.random.default_rng(1)
    weights = initial_weights(size)
    state = jax.jit(OPTIMIZER.init)(weights)
    losses = []
    for _ in range(steps):
        starts = rng.integers(len(data) - size.length, size=(size.batch, 1))
        tokens = data[starts + np.arange(size.length + 1)]
        weights, state, loss = compiled_step(weights, state, tokens, size.heads)
        losses.append(float(loss))
    return losses


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", nargs="?", type=Path, default=Path(__file__))
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--device-memory-limit")
    for name, default in vars(Size()).items():
        parser.add_argument(f"--{name}", type=int, default=default)
    flags = parser.parse_args()
    size = Size(*(getattr(flags, name) for name in vars(Size())))
    text = flags.text.read_bytes()

    compiled = offloaded_step(device_memory_limit=flags.device_memory_limit)
    ours = train(compiled, size, text, flags.steps)
    theirs = train(jax.jit(step, static_argnums=3), size, text, flags.steps)
    print("step    ferry.jit  jax.jit")
    for i, (our, their) in enumerate(zip(ours, theirs, strict=True)):
        print(f"{i:4}  {our:9.5f}  {their:9.5f}")
    print(compiled.stats())


if __name__ == "__main__":
    main()
