"""Arrays on the plugin: their types, views, memory kinds and donation."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from plugin_tools import in_memory

TYPES = [
    "bool",
    "int4",
    "uint4",
    "int8",
    "uint16",
    "int32",
    "float8_e4m3fn",
    "bfloat16",
    "complex64",
]
VIEWS = {
    "dense": lambda x: x,
    "transposed": lambda x: x.transpose(2, 0, 1),
    "backwards": lambda x: x[::-1, :, ::-2],
    "repeated": lambda x: np.broadcast_to(x[0, 0], (3, 7)),
    "scalar": lambda x: x[1, 1, 1, ...],
    "empty": lambda x: x[:, :0],
}


def test_results_are_arrays():
    x = jnp.arange(6.0).reshape(2, 3)
    assert x.device.platform == "ferry"
    assert f"{(x + 1)[1].sum():.1f}" == "15.0"
    assert pickle.loads(pickle.dumps(x)).tolist() == copy.deepcopy(x).tolist() == x.tolist()


@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("dtype", TYPES)
def test_numpy_arrays_come_back(dtype, view):
    values = np.random.default_rng(0).integers(-7, 8, (3, 5, 7))
    array = VIEWS[view](values.astype(jnp.dtype(dtype)))
    back = np.asarray(jax.jit(jnp.flip)(jax.device_put(array)))
    assert back.dtype == array.dtype
    assert back.tolist() == np.flip(array).tolist()


@pytest.mark.parametrize("size", [4, 1 << 18])
def test_subnormal_numbers_survive(size):
    bits = np.arange(1, size + 1, dtype=np.uint32)
    tiny = bits.view(np.float32)
    total = jax.jit(lambda x: x + tiny)(tiny)
    np.testing.assert_array_equal(np.asarray(total).view(np.uint32), 2 * bits)


def test_a_type_that_ferry_lacks_is_named():
    with pytest.raises(jax.errors.JaxRuntimeError, match="does not support the element type s2"):
        jax.device_put(np.zeros(4, jnp.int2))


@pytest.mark.parametrize("kind", ["pinned_host", "unpinned_host"])
def test_memory_kinds_are_kept(kind):
    x = jax.device_put(jnp.arange(4.0), in_memory(kind))
    assert x.sharding.memory_kind == kind
    double = jax.jit(
        lambda it: 2 * jax.device_put(it, jax.memory.Space.Device), out_shardings=in_memory(kind)
    )
    y = double(double(x))
    assert y.sharding.memory_kind == kind
    back = jax.device_put(y, in_memory("device"))
    assert (back.sharding.memory_kind, back.tolist()) == ("device", [0, 4, 8, 12])


def test_arrays_go_to_and_from_the_cpu_back_end():
    there = jax.device_put(jnp.arange(3), jax.devices("cpu")[0])
    assert jax.device_put(there + 1, jax.devices()[0]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("update", [lambda x: x + 1, lambda x: (x + 1).reshape(8, -1)])
def test_donation_is_in_place(update):
    x = jnp.ones(1024)
    address = x.unsafe_buffer_pointer()
    y = jax.jit(update, donate_argnums=0)(x)
    assert x.is_deleted()
    assert (y.unsafe_buffer_pointer(), y.sum()) == (address, 2048)
    with pytest.raises(RuntimeError, match="deleted"):
        np.asarray(x)


def test_an_argument_that_is_donated_and_passed_again_is_read_first():
    x = jnp.arange(1024.0)
    y = jax.jit(lambda a, b: a + b[::-1], donate_argnums=0)(x, x)
    assert set(y.tolist()) == {1023}


def test_a_read_that_was_started_comes_before_a_donation():
    step = jax.jit(lambda x: x + 1, donate_argnums=0)
    slow = jax.jit(lambda x: jax.lax.fori_loop(0, 50, lambda _, it: it + 1, x))
    x = slow(jnp.zeros(1 << 18))
    before = jnp.copy(x)
    x.copy_to_host_async()
    assert (step(x).min(), before.max()) == (51, 50)


def test_threads_share_the_device():
    step = jax.jit(lambda x: x + 1, donate_argnums=0)

    def count(start):
        x = jnp.full(1 << 20, start)  # Eight of these are twice the limit.
        for _ in range(20):
            x = step(x)
        return set(np.unique(x))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count, range(8))) == [{20 + i} for i in range(8)]
