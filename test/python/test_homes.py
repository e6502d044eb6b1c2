"""Arguments and results that the compiler, and not the user, puts in host memory."""

import gc
import weakref
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import ferry
from ferry import _homes, _lowering, _native

RNG = np.random.default_rng(0)
LAYERS = RNG.standard_normal((64, 128, 128), np.float32) / 12  # 4 MiB.
X = RNG.standard_normal((4, 128), np.float32)
LIMIT = 2**20
HOST = "pinned_host"


def forward(layers: Any, x: Any) -> Any:
    return jax.lax.scan(lambda x, w: (jnp.tanh(x @ w), None), x, layers)[0]


def decay(layers: Any, x: Any) -> Any:
    """JAX would refuse the product if `layers` were traced as a host value."""
    return layers * x[0], forward(layers, x)


def limited(function: Callable[..., Any], **options: Any) -> ferry.JitFunction:
    return ferry.jit(function, device="host", device_memory_limit=LIMIT, **options)


def on_device(array: Any) -> ferry.Array:
    return ferry.device_put(array, device="host")


def assert_is_forward(got: Any, layers: Any = LAYERS) -> None:
    np.testing.assert_allclose(got, forward(layers, X), rtol=1e-4, atol=1e-5)


@pytest.fixture
def events(monkeypatch: pytest.MonkeyPatch) -> list[str]:
    """Each compilation, and where each copy of an array like LAYERS goes."""
    seen: list[str] = []
    compile, make, copy = _native.compile, _native.make_buffer, _native.copy_buffer

    def on_compile(*args: Any) -> Any:
        seen.append("compile")
        return compile(*args)

    def on_make(device: Any, shape: Any, address: int, borrow: bool) -> Any:
        if not borrow and shape[1] == LAYERS.shape:
            seen.append(HOST if shape[2] else "device")
        return make(device, shape, address, borrow)

    def on_copy(buffer: Any, on_host: bool) -> Any:
        seen.append(HOST if on_host else "device")
        return copy(buffer, on_host)

    monkeypatch.setattr(_native, "compile", on_compile)
    monkeypatch.setattr(_native, "make_buffer", on_make)
    monkeypatch.setattr(_native, "copy_buffer", on_copy)
    return seen


@pytest.fixture
def like_a_gpu(monkeypatch: pytest.MonkeyPatch) -> None:
    """The CPU's memory cannot be borrowed."""
    monkeypatch.setattr(ferry.get_device("host"), "is_gpu", True)


def test_results_come_back_in_place(events: list[str]) -> None:
    step = limited(decay, donate_argnums=0)
    first, _ = step(LAYERS, X)
    address = first.unsafe_buffer_pointer()
    second, y = step(first, X)
    assert (second.memory_kind, second.unsafe_buffer_pointer()) == (HOST, address)
    assert first.is_deleted() and events == ["compile"]
    assert step.stats().device_peak_bytes <= LIMIT
    np.testing.assert_array_equal(second, LAYERS * X[0] * X[0])
    assert_is_forward(y, LAYERS * X[0])


def test_another_function_takes_a_result_as_a_device_value(events: list[str]) -> None:
    layers, _ = limited(decay)(LAYERS, X)
    evaluate = limited(forward)
    evaluate(LAYERS, X)
    events.clear()
    assert_is_forward(evaluate(layers, X), LAYERS * X[0])
    assert events == []

    roomy = ferry.jit(forward, device="host")
    for _ in range(2):
        assert_is_forward(roomy(layers, X), LAYERS * X[0])
    assert (layers.memory_kind, events) == ("device", ["compile", "device"])


def test_a_result_may_be_larger_than_the_device() -> None:
    layers = limited(lambda x: jnp.broadcast_to(x[0], LAYERS.shape) + 1)(X)
    assert layers.memory_kind == HOST
    want = np.broadcast_to((X[0] + 1) * X[0], LAYERS.shape)
    np.testing.assert_array_equal(limited(decay)(layers, X)[0], want)


def test_an_array_moves_once(events: list[str]) -> None:
    layers, evaluate = on_device(LAYERS), limited(forward)
    view = np.from_dlpack(layers)
    events.clear()
    for _ in range(2):
        assert_is_forward(evaluate(layers, X))
    assert (layers.memory_kind, events) == (HOST, ["compile", HOST])
    assert layers.unsafe_buffer_pointer() != view.ctypes.data
    np.testing.assert_array_equal(view, LAYERS)


def test_a_donated_array_that_moves_is_donated() -> None:
    layers, step = on_device(LAYERS), limited(decay, donate_argnums=0)
    np.testing.assert_array_equal(step(layers, X)[0], LAYERS * X[0])
    assert layers.is_deleted()
    with pytest.raises(ferry.Error, match="donated"):
        step(layers, X)


def test_host_memory_that_was_asked_for_is_not_a_home() -> None:
    def fetch(x: Any) -> Any:
        return -jax.device_put(x, jax.memory.Space.Device)

    for found, taken in [(HOST, "device"), ("device", HOST)]:
        x = ferry.device_put(X, found, device="host")
        np.testing.assert_array_equal(limited(fetch, in_shardings=taken)(x), -X)
        assert x.memory_kind == found

    # The header has this result on the device, and the parameter's placement overrules it.
    passed_on = ferry.jit(lambda x: x[None], in_shardings=HOST, device="host")(X)
    ferry.jit(fetch, device="host")(passed_on)
    assert passed_on.memory_kind == HOST


def test_text_has_homes_too(events: list[str]) -> None:
    shapes = jax.eval_shape(lambda: (LAYERS, X))
    text, *_ = _lowering.lower(forward, shapes, {}, ["device"] * 2, None)
    evaluate = ferry.compile(text, device="host", device_memory_limit=LIMIT)
    layers = on_device(LAYERS)
    events.clear()
    for _ in range(2):
        assert_is_forward(evaluate(layers, X)[0])
    assert (evaluate.parameters[0].memory_kind, events) == (HOST, [HOST])


@pytest.mark.usefixtures("like_a_gpu")
def test_numpy_arrays_are_read_anew_unless_placed(events: list[str]) -> None:
    layers, evaluate = LAYERS.copy(), limited(forward)
    placed = evaluate.place(layers, X)
    assert_is_forward(evaluate(layers, X))
    layers *= -1
    assert_is_forward(evaluate(layers, X), -LAYERS)
    assert_is_forward(evaluate(*placed))
    assert events == ["compile", HOST, HOST, HOST]


@pytest.mark.usefixtures("like_a_gpu")
def test_a_jax_array_is_copied_once_for_as_long_as_it_lives(events: list[str]) -> None:
    layers, evaluate, step = jnp.array(LAYERS), limited(forward), limited(decay, donate_argnums=0)
    for _ in range(2):
        assert_is_forward(evaluate(layers, X))
        np.testing.assert_array_equal(step(layers, X)[0], LAYERS * X[0])
    assert_is_forward(evaluate.compile(layers, X)(layers, X)[0])
    assert events == ["compile", HOST, "compile"]

    (copy,) = [weakref.ref(it.array) for it in _homes._copies.values()]
    del layers
    gc.collect()
    assert copy() is None


@pytest.mark.usefixtures("like_a_gpu")
def test_a_deleted_jax_array_loses_its_copy() -> None:
    deleted, other, evaluate = jnp.array(LAYERS), jnp.array(-LAYERS), limited(forward)
    evaluate(deleted, X)
    deleted.delete()
    with pytest.raises(RuntimeError, match="deleted"):
        evaluate(deleted, X)
    assert_is_forward(evaluate(other, X), -LAYERS)
    assert [it.original() is other for it in _homes._copies.values()] == [True]


@pytest.mark.usefixtures("like_a_gpu")
def test_only_the_latest_batch_stays_on_the_device(events: list[str]) -> None:
    layers, evaluate = jnp.array(LAYERS), ferry.jit(forward, device="host")
    batches = [jnp.array(X * i) for i in range(4)]
    for batch in batches:
        evaluate(layers, batch)
    assert events == ["compile", "device"]
    assert {id(it.original()) for it in _homes._copies.values()} == {id(layers), id(batches[-1])}
    del evaluate
    gc.collect()
    assert not _homes._copies


@pytest.mark.usefixtures("like_a_gpu")
@pytest.mark.parametrize("wrap", [on_device, jnp.array])
def test_threads_may_want_an_array_in_different_homes(wrap: Callable[[Any], Any]) -> None:
    layers, functions = wrap(LAYERS), [limited(forward), ferry.jit(forward, device="host")]
    want = [np.asarray(it(LAYERS, X)) for it in functions]
    with ThreadPoolExecutor(4) as pool:
        got = list(pool.map(lambda i: np.asarray(functions[i % 2](layers, X)), range(40)))
    np.testing.assert_array_equal(got, want * 20)


def test_shapes_compile_what_the_call_uses(events: list[str]) -> None:
    def function(p: Any, times: int, key: Any, scale: float, *, x: Any) -> Any:
        return {"layers": p["layers"] * times, "y": jax.random.normal(key) * scale * x}

    step = limited(function, static_argnums=1, donate_argnums=0)
    p, key = {"layers": LAYERS}, jax.random.key(0)
    p_shape, key_shape, scale_shape = jax.eval_shape(lambda *it: it, p, key, 0.5)
    x_shape = jax.ShapeDtypeStruct(X.shape, np.float64)
    homes = step.homes(p_shape, 2, key_shape, scale_shape, x=x_shape)
    assert homes.args == ({"layers": HOST}, None, "device", "device")
    assert (homes.kwargs, homes.result) == ({"x": "device"}, {"layers": HOST, "y": "device"})
    assert "p['layers']" in step.report()

    placed = step.place(p, 2, key, 0.5, x=x_shape)
    assert placed[0]["layers"].memory_kind == HOST and placed[1:] == (2, key, 0.5)
    np.testing.assert_array_equal(step(*placed, x=X)["layers"], LAYERS * 2)
    assert events == ["compile", HOST]
    with pytest.raises(TypeError, match="only lower, compile, homes and place take shapes"):
        step(p_shape, 2, key, 0.5, x=X)


def test_a_shape_may_be_in_host_memory(events: list[str]) -> None:
    fetch = ferry.jit(lambda x: -jax.device_put(x, jax.memory.Space.Device), device="host")
    shape = jax.ShapeDtypeStruct(X.shape, X.dtype, sharding=_lowering.to_sharding(HOST))
    assert fetch.homes(shape) == ((HOST,), {}, "device")
    fetch(ferry.device_put(X, HOST, device="host"))
    assert events == ["compile"]


def test_a_refusal_needs_no_data_and_names_the_argument() -> None:
    name = 'a "quoted\\" é\n'
    shapes = {name: jax.ShapeDtypeStruct((2**20, 2**18), np.float32)}  # 1 TiB.
    double = limited(lambda p: p[name] * 2, host_memory_limit="1GiB")
    with pytest.raises(ferry.OutOfMemoryError) as refusal:
        double.compile(shapes)
    assert f"p[{name!r}]" in str(refusal.value)
