"""`lax.ragged_dot` and its relatives through `ferry.jit`, against JAX's dense form of them."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hlo_tools import as_host_compute

import ferry


def normal(*shape: int) -> Any:
    return np.random.default_rng(shape).standard_normal(shape, np.float32) / shape[-1] ** 0.5


def assert_close(got: Any, want: Any) -> None:
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        scale = np.abs(theirs).max()
        np.testing.assert_allclose(np.asarray(ours), theirs, rtol=1e-4, atol=1e-5 * scale)


@pytest.mark.parametrize(
    ("lhs", "rhs", "sizes", "dot", "ragged", "group"),
    [
        ((2, 7, 3), (3, 3, 4), [[1, 0, 4], [3, 3, 1]], ((2, 1), ((), ())), 1, [0]),
        ((7, 2, 3), (4, 3, 3), [2, 0, 4], ((2, 2), ((), ())), 0, [1]),
        ((2, 7, 3), (3, 2, 3, 4), [[0, 0, 0], [2, 4, 1]], ((2, 2), (0, 1)), 1, [0]),
        ((2, 3, 7), (2, 7, 4), [[1, 0, 4], [3, 3, 1]], ((2, 1), (0, 0)), 2, []),
        ((5, 3, 2), (5, 2, 4), [1, 3], ((2, 1), (0, 0)), 0, []),
    ],
)
def test_general_forms(lhs, rhs, sizes, dot, ragged, group) -> None:
    paired = tuple(tuple((it,) if isinstance(it, int) else it for it in pair) for pair in dot)
    numbers = jax.lax.RaggedDotDimensionNumbers(paired, [ragged], group)

    def function(x, y, sizes):
        result, pullback = jax.vjp(
            lambda x, y: jax.lax.ragged_dot_general(x, y, sizes, numbers), x, y
        )
        return result, pullback(jnp.sin(result)) if group else ()  # JAX has no other gradients.

    args = normal(*lhs), normal(*rhs), np.array(sizes, np.int32)
    assert_close(ferry.jit(function, exact_f32=True)(*args), jax.jit(function)(*args))


def mixture(layers: Any, x: Any, fetch: Any = lambda w: w) -> Any:
    """Each token goes to one expert in each layer. Matrices are [experts, outputs, inputs]."""

    def layer(x, w):
        w = fetch(w)
        chosen = jnp.argmax(x @ w["router"], -1)
        order = jnp.argsort(chosen)
        sizes = jax.nn.one_hot(chosen, len(w["up"]), dtype=jnp.int32).sum(0)
        hidden = jnp.tanh(jax.lax.ragged_dot(x[order], w["up"].swapaxes(1, 2), sizes))
        return x.at[order].add(jax.lax.ragged_dot(hidden, w["down"].swapaxes(1, 2), sizes)), None

    return jnp.square(jax.lax.scan(layer, x, layers)[0]).mean()


LAYERS = {"router": normal(3, 16, 8), "up": normal(3, 8, 256, 16), "down": normal(3, 8, 16, 256)}
TOKENS = normal(1000, 16)


@pytest.mark.parametrize("limit", [None, 2**20])
def test_training_in_a_scan(limit) -> None:
    gradient = jax.value_and_grad(mixture)
    step = ferry.jit(gradient, exact_f32=True, device_memory_limit=limit)
    assert_close(step(LAYERS, TOKENS), jax.jit(gradient)(LAYERS, TOKENS))
    # One layer's hidden rows alone take about as much as the limit.
    assert (step.stats().device_peak_bytes <= 2**20) == (limit is not None)


def test_experts_in_host_memory() -> None:
    def streamed(layers, x):
        return mixture(layers, x, lambda w: jax.device_put(w, jax.memory.Space.Device))

    step = ferry.jit(streamed, exact_f32=True)
    assert_close(step(ferry.device_put(LAYERS, "pinned_host"), TOKENS), mixture(LAYERS, TOKENS))
    assert step.stats().h2d_bytes == sum(it.nbytes for it in LAYERS.values())


def test_as_host_compute() -> None:
    args = normal(9, 3), normal(2, 3, 4), np.array([5, 2], np.int32)
    step = ferry.jit(as_host_compute(jax.lax.ragged_dot))
    assert_close(step(*args), jax.lax.ragged_dot(*args))
    assert step.stats().host_compute_calls == 1
