"""Python callbacks and prints: their order, their values, their errors and their lifetime."""

import gc
import threading
import weakref

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from jax.experimental import checkify, io_callback
from plugin_tools import python


def test_prints_are_in_order(capsys):
    @jax.jit
    def count(start):
        def step(total, x):
            jax.debug.print("{} + {}", total, x, ordered=True)
            return total + x, None

        total = jax.lax.scan(step, start, jnp.arange(2))[0]
        jax.lax.cond(total > 5, lambda: jax.debug.print("large", ordered=True), lambda: None)

    count(1)
    count(7)
    jax.effects_barrier()
    assert capsys.readouterr().out.splitlines() == ["1 + 0", "1 + 1", "7 + 0", "7 + 1", "large"]


def test_a_print_is_not_recomputed(capsys):
    def loss(w, x):
        def layer(x, _):
            jax.debug.print("layer {:.0f}", x[0, 0] * 0)
            return jnp.tanh(x @ w), None

        return jax.lax.scan(layer, x, length=24)[0].sum()

    # The layers' inputs are more than the limit.
    jax.jit(jax.grad(loss))(jnp.eye(256), jnp.ones((1024, 256))).block_until_ready()
    jax.effects_barrier()
    assert capsys.readouterr().out == "layer 0\n" * 24


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "int4", "bool", "complex64"])
def test_values_go_both_ways(dtype):
    x = jnp.array([[0, 1, 1], [1, 0, 0], [0, 0, 1]]).astype(dtype)
    shapes = (x, jax.ShapeDtypeStruct((0, 2), dtype))

    def function(it):
        return np.asarray(it)[::-1].T, np.zeros((0, 2), it.dtype)

    result, _ = jax.jit(lambda it: jax.pure_callback(function, shapes, it))(x)
    assert np.asarray(result).tolist() == np.asarray(x)[::-1].T.tolist()


def test_calls_return_before_the_work_is_done():
    go_on = threading.Event()

    def wait(x):
        assert go_on.wait(60)
        return x

    first = jax.jit(lambda x: jax.pure_callback(wait, x, x))(np.float32(1))
    second = first + 1
    assert not first.is_ready() and not second.is_ready()
    go_on.set()
    assert second == 2


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: 1 / 0, "ZeroDivisionError"),
        (lambda x: np.zeros(3, np.float32), r"result 0 has the shape \(3,\), not \(2,\)"),
        (lambda x: np.zeros(2, np.int32), "result 0 has the dtype int32, not float32"),
    ],
)
def test_a_failure_comes_where_a_result_is_read(function, message):
    x = jnp.ones(2)
    later = jax.jit(lambda it: jax.pure_callback(function, it, it))(x) + 1
    with pytest.raises(jax.errors.JaxRuntimeError, match=message):
        np.asarray(later)
    assert (x + 1).tolist() == [2, 2]


def test_a_callback_may_use_ferry_itself():
    table = jnp.arange(1 << 18)

    def look_up(i):
        with jax.default_device(jax.devices("ferry")[0]):
            return np.asarray(jnp.cumsum(table))[int(i)]

    assert jax.jit(lambda i: io_callback(look_up, i, i))(jnp.int32(4)) == 10


def test_checkify_reports_a_failed_check():
    @jax.jit
    def root(x):
        checkify.debug_check(x >= 0, "found {}", x)
        return jnp.sqrt(x)

    assert "found -1" in checkify.checkify(root)(-1.0)[0].get()


def test_a_function_lives_as_long_as_it_may_be_called():
    go_on = threading.Event()

    class Double:
        def __call__(self, x):
            return 2 * np.asarray(x)

    def hold_up(x):
        return jax.pure_callback(lambda it: (go_on.wait(60), it)[1], x, x)

    def forget():
        jax.clear_caches()
        gc.collect()
        jax.jit(lambda: 1).lower().compile()

    double = Double()
    watcher = weakref.ref(double)
    x = jax.jit(hold_up)(np.float32(3))
    y = jax.jit(lambda it, function=double: jax.pure_callback(function, it, it))(x)
    del double
    forget()
    go_on.set()
    assert y == 6
    forget()
    gc.collect()
    assert watcher() is None


def test_the_process_ends_after_its_prints():
    code = """
        import jax, time
        slow = jax.jit(lambda i: jax.debug.callback(lambda i: (time.sleep(0.05), print(i)), i))
        for i in range(5):
            slow(i)
    """
    assert python(code).stdout.split() == list("01234")


def test_an_exit_handler_can_still_compute():
    code = """
        import atexit, jax.numpy as jnp
        atexit.register(lambda: print(jnp.cumsum(x)))
        x = jnp.arange(3)
    """
    assert python(code).stdout == "[0 1 3]\n"


def test_whatever_waits_for_the_queue_lets_callbacks_run():
    code = """
        import faulthandler, jax, numpy as np, time
        faulthandler.dump_traceback_later(120, exit=True)
        host = jax.sharding.NamedSharding(jax.make_mesh((), ()), jax.P(), memory_kind="pinned_host")
        slow = jax.jit(lambda x: jax.pure_callback(lambda it: (time.sleep(0.002), it)[1], x, x))
        first, large = jax.jit(lambda it: it[0]), np.ones(1 << 18, np.float32)
        for wait in [
            lambda x: [jax.device_put(x, host) for _ in range(40)],
            lambda x: [(first(large), slow(x)) for _ in range(20)],
            lambda x: x.unsafe_buffer_pointer(),
        ]:
            x = np.float32(1)
            for _ in range(40):
                x = slow(x)
            wait(x)
            print(x)
    """
    limits = {"FERRY_DEVICE_MEMORY_LIMIT": "3MiB", "FERRY_HOST_MEMORY_LIMIT": "2MiB"}
    assert python(code, **limits).stdout.split() == ["1.0"] * 3
