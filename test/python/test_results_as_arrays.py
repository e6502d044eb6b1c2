"""What `ferry.jit` gives, in the hands of other libraries."""

import copy
import pickle
import subprocess
import sys

import equinox as eqx
import flax.serialization
import jax
import jax.numpy as jnp
import numpy as np
import optax
import orbax.checkpoint as ocp
import pytest
from flax import nnx

import ferry

X = np.arange(12, dtype=np.float32).reshape(3, 4)
USES = {
    "arithmetic": lambda x: (1 - x / 2) @ x.T + X[:, :3] * -(x[:, 1:] ** 2),
    "comparison": lambda x: (x == X) & (x > 2) | (jnp.ones(4) >= x),
    "indexing": lambda x: x[1:, np.array([0, 2])],
    "as an index": lambda x: jnp.arange(20)[ferry.jit(lambda it: it.astype(int))(x)],
    "update": lambda x: x.at[0].set(5),
    "methods": lambda x: x.reshape(2, 6).astype(jnp.float16).sum(1),
    "iteration": lambda x: jnp.stack([row * len(x) for row in x]),
    "jnp": lambda x: jnp.concatenate(
        [jnp.asarray(x), jnp.zeros_like(x), jnp.tanh(x), jnp.array(x)]
    ),
    "numpy": lambda x: np.mean(x) + np.stack([x, np.sqrt(x)]),
    "jit": jax.jit(jnp.sum),
    "closure": lambda x: jax.jit(lambda y: x * y + jnp.sin(x))(2.0),
    "transformations": lambda x: jax.vmap(jax.grad(jnp.linalg.norm))(x),
    "scan": lambda x: jax.lax.scan(lambda total, row: (total + row, total), x[0], x)[1],
    "device_put": jax.device_put,
    "device_get": jax.device_get,
    "pickle": lambda x: pickle.loads(pickle.dumps({"x": x}))["x"],
    "copies": lambda x: copy.deepcopy(x) + copy.copy(x),
    "array api": lambda x: x.__array_namespace__().cos(x),
    "optax": lambda x: optax.adam(0.1).update(x, optax.adam(0.1).init(x))[0],
    "msgpack": lambda x: flax.serialization.from_bytes(X, flax.serialization.to_bytes(x)),
}


def result(x=X, **options):
    return ferry.jit(lambda it: it, **options)(x)


@pytest.mark.parametrize("use", USES)
def test_like_a_jax_array(use):
    found, expected = (np.asarray(USES[use](it)) for it in (result(), jnp.asarray(X)))
    np.testing.assert_array_equal(found, expected, strict=True)


def test_scalars():
    loss, count = ferry.jit(lambda x: (x.mean(), x.argmax()))(X)
    assert f"{loss:.3f} {count} {count:03d}" == "5.500 11 011"
    assert (round(loss), "abcdefghijkl"[count], result().tolist()) == (6, "l", X.tolist())


def test_they_stay_hashable():
    x = result()
    assert {x: 1}[x] == 1


def test_weak_types_are_kept():
    weak = ferry.jit(lambda it: it + 1)(99)
    assert (weak + jnp.uint8(200)).tolist() == ferry.jit(jnp.add)(weak, np.uint8(200)).item() == 44


@pytest.mark.parametrize("kind", ["device", "pinned_host"])
def test_checkpoints_hold_every_leaf(kind, tmp_path):
    with jax.enable_x64(True):
        precise = result(np.float64([1 + 2**-40]))
    state = {"w": result(out_shardings=kind), "b": result(X[0].astype(jnp.bfloat16)), "p": precise}
    expected = jax.tree.map(np.asarray, state)
    blank = jax.tree.map(np.zeros_like, expected)

    eqx.tree_serialise_leaves(tmp_path / "state.eqx", state)
    with ocp.StandardCheckpointer() as checkpointer:
        checkpointer.save(tmp_path / "orbax", state)
        checkpointer.wait_until_finished()
        from_orbax = checkpointer.restore(tmp_path / "orbax", blank)
    with (tmp_path / "state.eqx").open("rb") as file:
        from_equinox = {name: np.load(file).view(it.dtype) for name, it in blank.items()}
    for restored in (from_orbax, from_equinox):
        jax.tree.map(
            lambda *it: np.testing.assert_array_equal(*it, strict=True), restored, expected
        )


def test_models_take_them():
    layer = nnx.Linear(4, 2, rngs=nnx.Rngs(0))
    before = layer(X)
    nnx.update(layer, ferry.jit(lambda it: jax.tree.map(jnp.negative, it))(nnx.state(layer)))
    np.testing.assert_allclose(nnx.jit(nnx.Linear.__call__)(layer, X), -before, rtol=1e-6)

    model = result(eqx.nn.Linear(4, 2, key=jax.random.key(0)))
    gradient = eqx.filter_jit(eqx.filter_grad(lambda it: it(X[0]).sum()))(model)
    assert gradient.weight.tolist() == [X[0].tolist()] * 2


def test_one_that_is_gone_says_so():
    x = result()
    x.delete()
    assert x.is_deleted()
    for use in (np.asarray, jnp.sum, pickle.dumps):
        with pytest.raises(ferry.Error, match="donated"):
            use(x)


def test_without_jax():
    code = """
import ferry, pickle, sys
(x,) = ferry.compile("ENTRY main { ROOT x = s32[3] iota(), iota_dimension=0 }")()
print(pickle.loads(pickle.dumps(x)), 2 * x[1:], "jax" in sys.modules)
"""
    assert (
        subprocess.check_output([sys.executable, "-c", code], text=True) == "[0 1 2] [2 4] False\n"
    )
