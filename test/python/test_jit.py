"""`ferry.jit` against `jax.jit`."""

import functools
import gc

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hlo_tools import as_host_compute
from jax.experimental import sparse

import ferry

X = np.arange(12, dtype=np.float32).reshape(3, 4)
HOST = jax.sharding.SingleDeviceSharding(jax.devices()[0], memory_kind="pinned_host")


def assert_like_jax(function, *args, **kwargs) -> None:
    got = ferry.jit(function, exact_f32=True)(*args, **kwargs)
    want = jax.jit(function)(*args, **kwargs)
    assert jax.tree.structure(got) == jax.tree.structure(want)
    for ours, theirs in zip(jax.tree.leaves(got), jax.tree.leaves(want), strict=True):
        np.testing.assert_allclose(np.asarray(ours), np.asarray(theirs), rtol=1e-5, strict=True)


def test_trees_keywords_and_unused_arguments() -> None:
    def function(tree, unused, *, scale):
        return {"sum": tree["a"] + tree["b"][0] * scale, "none": None, "same": [tree["a"]] * 2}

    assert_like_jax(function, {"a": X, "b": (jnp.ones(4), None)}, X, scale=np.float32(3))
    assert_like_jax(lambda: jnp.arange(3))
    assert_like_jax(lambda x: None, X)


def test_a_compiled_function_takes_a_keyword_named_self() -> None:
    double = ferry.jit(lambda self: self * 2)
    np.testing.assert_array_equal(double.lower(self=X).compile()(self=X), X * 2)


def test_types_follow_jax() -> None:
    assert_like_jax(lambda x, s, n, b: (x * s, n + 1, ~b), X.astype(np.float16), 0.5, 3, True)
    assert_like_jax(lambda x, i: x[i], X.astype(np.float64), np.array([2, 0]))


def test_x64_is_part_of_the_signature() -> None:
    double = ferry.jit(lambda x: x * 2)
    assert double(np.ones(2)).dtype == np.float32
    with jax.enable_x64(True):
        assert double(np.ones(2)).dtype == np.float64


def test_large_constants_arrive_whole() -> None:
    table = np.random.default_rng(0).standard_normal((40, 50), np.float32)
    assert_like_jax(lambda x: x * table, np.float32(2))


def test_operations_that_jax_treats_specially_on_cuda() -> None:
    def function(a):
        return jnp.cumsum(a, 1), jnp.linalg.cholesky(a), jnp.linalg.solve(a, X[:, 1])

    assert_like_jax(function, np.array([[4, 1, 2], [1, 5, 1], [2, 1, 6]], np.float32))


def test_operations_that_jax_treats_specially_in_host_compute() -> None:
    def function(a):
        return jnp.linalg.solve(a, X[:, 1]), sparse.BCSR.fromdense(a, nse=9) @ X

    on_host = as_host_compute(function)
    assert_like_jax(on_host, np.array([[4, 1, 2], [1, 5, 1], [2, 1, 6]], np.float32))


def test_ragged_dot_and_its_gradients() -> None:
    def loss(tokens, experts, sizes):
        return (jax.lax.ragged_dot(tokens, experts, sizes) ** 2).sum()

    experts = np.stack([X.T, X.T + 1, -X.T])
    assert_like_jax(jax.value_and_grad(loss, (0, 1)), X, experts, np.array([1, 0, 2]))


@pytest.mark.parametrize("form", [sparse.COO, sparse.CSR])
def test_sparse_matrices(form) -> None:
    def function(x):
        matrix = form.fromdense(x, nse=11)
        return matrix.todense(), matrix @ x[0], matrix @ x.T

    assert_like_jax(function, X)


def test_gradient_of_integers_is_float0() -> None:
    gradient = ferry.jit(jax.grad(lambda n, x: (n * x).sum(), allow_int=True))(np.arange(4), X)
    assert (gradient.dtype, gradient.shape) == (jax.dtypes.float0, (4,))


def test_refs_must_be_made_inside() -> None:
    assert_like_jax(lambda x: jax.new_ref(x)[1], X)
    ref = jax.new_ref(jnp.zeros(3))
    with pytest.raises(TypeError, match="made outside"):
        ferry.jit(lambda: ref[...])()
    with pytest.raises(TypeError, match="made outside"):
        ferry.jit(lambda it: it[...])(ref)


def test_threefry_setting_is_part_of_the_signature() -> None:
    def draw(seed):
        return jax.random.bits(jax.random.key(seed), (5,))

    compiled = ferry.jit(draw)
    for partitionable in (True, False):
        with jax.threefry_partitionable(partitionable):
            np.testing.assert_array_equal(compiled(1), draw(1))


def test_random_keys_keep_their_type_and_memory() -> None:
    key = jax.random.key(7, impl="rbg")
    placed = ferry.device_put(key, "pinned_host")
    for it in (placed, ferry.jit(lambda it: it)(placed)):
        assert (it.dtype, it.sharding.memory_kind) == (key.dtype, "pinned_host")
        np.testing.assert_array_equal(jax.random.key_data(it), jax.random.key_data(key))


def test_random_keys_go_in_and_out() -> None:
    def draw(key):
        key, other = jax.random.split(key)
        return key, jax.random.bits(other, (5,))

    ours = theirs = jax.random.key(7)
    compiled = ferry.jit(draw)
    for _ in range(2):
        (ours, got), (theirs, want) = compiled(ours), draw(theirs)
        np.testing.assert_array_equal(got, want)


def test_traces_once_for_each_signature() -> None:
    traces = []

    @functools.partial(ferry.jit, static_argnums=0)
    def scale(factor, x):
        traces.append((factor, x.shape))
        return x * factor

    np.testing.assert_array_equal(scale(2, scale(2, X)), X * 4)
    np.testing.assert_array_equal(scale(3, X), X * 3)
    np.testing.assert_array_equal(scale(2, X[0]), X[0] * 2)
    assert traces == [(2, (3, 4)), (3, (3, 4)), (2, (4,))]
    np.testing.assert_array_equal(scale(x=X, factor=5), X * 5)
    assert (scale(1, np.int32(1)).dtype, scale(1.0, np.int32(1)).dtype) == (np.int32, np.float32)


@pytest.mark.parametrize("sharding", [None, HOST, "pinned_host"])
def test_donated_state_stays_in_place(sharding) -> None:
    def add(count, state, x):
        return jax.device_put(state, jax.memory.Space.Device) + x, count + 1

    step = ferry.jit(
        add,
        in_shardings=(sharding, None),
        out_shardings=(sharding, None),
        static_argnums=0,
        donate_argnums=1,
    )
    first, _ = step(0, X, X)
    address = first.unsafe_buffer_pointer()
    second, _ = step(0, first, X)
    assert first.is_deleted()
    assert second.unsafe_buffer_pointer() == address
    assert second.memory_kind == ("pinned_host" if sharding else "device")
    assert step.stats().h2d_bytes == step.stats().d2h_bytes == (X.nbytes if sharding else 0)
    np.testing.assert_array_equal(second, X * 3)


def test_without_shardings_arrays_are_taken_where_they_are() -> None:
    def bounce(x):
        x = jax.device_put(x, jax.memory.Space.Device)
        return jax.device_put(-x, jax.memory.Space.Host)

    compiled = ferry.jit(bounce)
    for x in (ferry.device_put(X, HOST), jax.device_put(X, HOST)):
        y = compiled(x)
        assert (y.memory_kind, compiled.stats().h2d_bytes) == ("pinned_host", X.nbytes)
        np.testing.assert_array_equal(y, -X)
    compiled(X)
    assert compiled.stats().h2d_bytes == 0


def test_host_arguments_are_traced_as_host_values() -> None:
    def double(_, x):
        x = jax.device_put(x, jax.memory.Space.Device)
        return jax.device_put(2 * x, jax.memory.Space.Host)

    # JAX wants a loop's state to begin in the memory that it ends in.
    compiled = ferry.jit(lambda x: (x, jax.lax.fori_loop(0, 3, double, x)))
    for x in (ferry.device_put(X, HOST), jax.device_put(X, HOST)):
        same, doubled = compiled(x)
        assert same.memory_kind == doubled.memory_kind == "pinned_host"
        np.testing.assert_array_equal(doubled, X * 8)


def test_training_step_is_planned_to_fit_a_limit() -> None:
    def loss(w, x):
        return jax.lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, w)[0].sum()

    rng = np.random.default_rng(0)
    w, x = rng.random((12, 16, 16), np.float32) / 8, rng.random((512, 16), np.float32)
    free = ferry.jit(jax.grad(loss), exact_f32=True)
    want = free(w, x)
    limit = free.stats().device_peak_bytes * 2 // 3
    limited = ferry.jit(jax.grad(loss), exact_f32=True, device_memory_limit=limit)
    np.testing.assert_allclose(limited(w, x), want, rtol=1e-5)
    assert limited.stats().device_peak_bytes <= limit
    assert "limit" in limited.report() and "limit" not in free.report()


def test_bad_arguments() -> None:
    negate = ferry.jit(lambda x: -x)
    with pytest.raises(ferry.Error, match="before the first call"):
        negate.report()
    with pytest.raises(TypeError):
        negate("text")
    with pytest.raises(TypeError, match="inside a JAX transformation"):
        jax.grad(negate)(1.0)
    with pytest.raises(ValueError, match="found 'disk'"):
        ferry.jit(lambda x: -x, in_shardings="disk")(X)
    with pytest.raises(ferry.Error, match='unknown custom call "elsewhere"'):
        ferry.jit(jax.ffi.ffi_call("elsewhere", jax.ShapeDtypeStruct((), np.float32)))(X)


def test_decompositions() -> None:
    def spectra(x):
        return (
            jnp.linalg.svdvals(x)[:2],
            abs(jnp.linalg.qr(x)[1][0]),
            jnp.linalg.eigh(x @ x.T)[0][-1],
        )

    assert_like_jax(spectra, X)


def test_callbacks(capsys) -> None:
    def noisy(x):
        jax.debug.print("sum {}", x.sum())
        return jax.pure_callback(np.negative, x, x)

    compiled = ferry.jit(noisy)
    compiled.compile(X)
    jax.clear_caches()
    gc.collect()
    ferry.jit(noisy).compile(X[0])  # Forgets the functions that nothing has any more.
    assert np.array_equal(compiled(X), -X)
    assert capsys.readouterr().out == "sum 66.0\n"


def test_a_saved_executable_keeps_its_homes(tmp_path) -> None:
    x = np.ones(1 << 18, np.float32)
    step = ferry.jit(lambda it: it + 1, donate_argnums=0, device_memory_limit="256KiB")
    step.compile(x).save(tmp_path / "step é.ferry")
    loaded = ferry.load(tmp_path / "step é.ferry")
    (y,) = loaded(*loaded(x))
    assert (y.memory_kind, set(y.tolist())) == ("pinned_host", {3})
    assert loaded.report() == step.report()
    assert set(ferry.jit(jnp.add)(y, x).tolist()) == {4}  # It is still a device value.
    with pytest.raises(ferry.Error, match=r"test_jit\.py: this is not an executable"):
        ferry.load(__file__)
